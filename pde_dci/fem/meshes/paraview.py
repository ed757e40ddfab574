"""Fields on a mesh, written for ParaView."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import dolfinx

from pde_dci import parallel
from pde_dci._types import FilePath
from pde_dci.fem.meshes.communicators import wait_for_mesh_ranks


def write_fields(path: FilePath, fields: Mapping[str, dolfinx.fem.Function]) -> Path:
    """Write Functions for ParaView. The call is collective over the ranks of their mesh.

    Args:
        path: The `.pvd` file. The data go in `.vtu` files beside it, which replace earlier ones
            only when they are complete.
        fields: Name → Function. A mixed Function is written as `name_0`, `name_1` and so on.

    Returns:
        The `.pvd` file to open in ParaView.

    Raises:
        ValueError: Unless `fields` holds at least one Function, all on one mesh.
        OSError: If the files cannot be written.

    >>> from pde_dci import fem
    >>> u, v = fem.unit_square(4).functions()
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     write_fields(Path(directory) / "heat", {"temperature": u}).name
    'heat.pvd'
    """
    target = Path(path)
    target = target if target.suffix == ".pvd" else target.with_name(f"{target.name}.pvd")
    parts = [part for name, field in fields.items() for part in _split_field(str(name), field)]
    if len({id(part.function_space.mesh._cpp_object) for part in parts}) != 1:
        raise ValueError("fields must hold at least one Function, all on the same mesh.")
    comm, vtk_fields = parts[0].function_space.mesh.comm, _convert_for_vtk(parts)

    def create_staging_directory() -> str:
        target.parent.mkdir(parents=True, exist_ok=True)
        return tempfile.mkdtemp(prefix=f".{target.stem}-", dir=target.parent)

    def write_files() -> None:
        with dolfinx.io.VTKFile(comm, staging_directory / target.name, "w") as file:
            file.write_function(vtk_fields)

    def move_files() -> None:
        for file in sorted(staging_directory.iterdir(), key=lambda file: file.suffix == ".pvd"):
            file.replace(target.parent / file.name)

    staging_directory = Path(parallel.on_root(create_staging_directory, comm))
    try:
        parallel.on_every_rank(write_files, comm)
        parallel.on_root(move_files, comm)
    finally:
        if comm.rank == 0:
            shutil.rmtree(staging_directory)
    return target


def _split_field(name: str, field: object) -> list[dolfinx.fem.Function]:
    if not isinstance(field, dolfinx.fem.Function):
        raise ValueError(f"The field {name!r} must be a Function, not a {type(field).__name__}.")
    wait_for_mesh_ranks(field.function_space.mesh)
    if field.ufl_element().is_mixed:
        parts = (field.sub(i).collapse() for i in range(field.function_space.num_sub_spaces))
        return [leaf for i, part in enumerate(parts) for leaf in _split_field(f"{name}_{i}", part)]
    copy = field.copy()
    copy.name = name
    return [copy]


def _convert_for_vtk(fields: list[dolfinx.fem.Function]) -> list[dolfinx.fem.Function]:
    """Interpolate all but the cellwise constant fields into one Lagrange space, as VTK needs."""
    elements = [f.ufl_element() for f in fields if f.ufl_element().embedded_superdegree]
    degree = max((element.embedded_superdegree for element in elements), default=0)
    is_continuous = all(element.sobolev_space.name == "H1" for element in elements)
    converted = []
    for field in fields:
        if field.ufl_element().embedded_superdegree:
            element: Any = ("Lagrange" if is_continuous else "DG", degree, field.ufl_shape or None)
            space = dolfinx.fem.functionspace(field.function_space.mesh, element)
            converted.append(dolfinx.fem.Function(space, name=field.name))
            converted[-1].interpolate(field)
        else:
            converted.append(field)
    return converted
