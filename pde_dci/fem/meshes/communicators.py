"""Guards against two MPI failures: a deadlock, and an abort for lack of communicators."""

import gc

import dolfinx
from mpi4py import MPI

from pde_dci import parallel


def wait_for_mesh_ranks(mesh: dolfinx.mesh.Mesh) -> None:
    """Barrier with a timeout on the ranks of `mesh`."""
    parallel.wait_for_ranks(
        mesh.comm,
        "This mesh is shared by several ranks, which must all make each call on it and on its "
        "models. Move the call out of `if rank == 0`, or build the mesh on MPI.COMM_SELF.",
    )


def ensure_free_communicators() -> None:
    """Collect unreferenced meshes if MPI is short of communicators, or else raise ValueError.

    MPICH has 2,048 communicators, and each mesh, function space and matrix holds several.
    """
    for _ in range(2):
        duplicates = []
        try:
            for _ in range(32):
                duplicates.append(MPI.COMM_SELF.Dup())
            return
        except MPI.Exception:
            gc.collect()
        finally:
            for duplicate in duplicates:
                duplicate.Free()
    raise ValueError(
        "So many meshes are in use that MPI has no free communicators. Delete models that are "
        "no longer needed, or build several on one mesh."
    )
