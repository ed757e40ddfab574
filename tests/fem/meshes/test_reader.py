from pathlib import Path

import dolfinx
import meshio
import numpy as np
import pytest
from ufl import dot, grad

from pde_dci import fem

MESHES = Path(__file__).parent
SQUARE = np.array([[0.0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
TRIANGLES = [[0, 1, 2], [0, 2, 3]]


def compute_size(measure):
    return dolfinx.fem.assemble_scalar(dolfinx.fem.form(1 * measure))


@pytest.fixture
def save_mesh(tmp_path):
    def save_mesh(name, points, cells, **data):
        meshio.Mesh(points, cells, **data).write(tmp_path / name)
        return tmp_path / name

    return save_mesh


@pytest.mark.parametrize("name", ["41", "41_binary", "22", "22_binary", "all_41"])
def test_a_planar_gmsh_mesh_keeps_its_overlapping_names(name):
    mesh = fem.read_mesh(MESHES / f"plate_{name}.msh")
    assert mesh.geometry.dim == mesh.topology.dim == 2
    assert compute_size(mesh.dx) == compute_size(mesh.dx("steel", "plate")) == pytest.approx(3)
    areas = {name: compute_size(mesh.dx(name)) for name in mesh.regions}
    assert areas == pytest.approx({"steel": 1, "plate": 3, "7": 2})
    lengths = {name: compute_size(mesh.ds(name)) for name in mesh.boundaries if name != "seam"}
    assert lengths == pytest.approx({"left": 1, "right": 1, "ends": 2, "boundary": 8})
    assert compute_size(mesh.dS("seam")) == pytest.approx(1)


def test_save_all_without_tags_is_named():
    with pytest.raises(ValueError, match=r"Mesh\.SaveAll"):
        fem.read_mesh(MESHES / "plate_all_22.msh")


def create_wall_model(mesh):
    u, v = mesh.functions()
    (k,) = fem.parameters(mesh, "k")
    stiffness = dot(grad(u), grad(v))
    form = k * stiffness * mesh.dx("steel") + stiffness * mesh.dx("plate")
    outputs = {"seam": fem.probe(u, (1, 0.5))}
    return fem.PDEModel(form == 0, u, dirichlet={"left": 0, "right": 1}, outputs=outputs)


@pytest.mark.parametrize("name", ["plate_22.msh", "plate_all_41.msh", "plate.inp"])
def test_unused_nodes_and_repeated_cells_do_not_affect_a_solve(name):
    # Resistances in series: 1 / (1 + k), and 2.
    assert create_wall_model(fem.read_mesh(MESHES / name))([[3.0]]) == pytest.approx(0.25 / 2.25)


@pytest.mark.parametrize("nodes", [10, 20, 27])
def test_second_order_cells_follow_a_curved_body(nodes):
    mesh = fem.read_mesh(MESHES / f"tube_{nodes}.msh")
    assert compute_size(mesh.dx("tube")) == pytest.approx(
        3 * np.pi / 4, rel=1e-3
    )  # Flat cells lose 4.5%.
    assert compute_size(mesh.ds("outside")) == pytest.approx(np.pi, rel=1e-3)
    assert compute_size(mesh.ds("start")) == pytest.approx(1)


CUBE = np.vstack([SQUARE, SQUARE + np.array([0, 0, 1])])
# A parabola of height 0.3 adds two thirds of that to the square's area.
BULGE = np.vstack([SQUARE, [[0.5, -0.3, 0], [1, 0.5, 0], [0.5, 1, 0], [0, 0.5, 0], [0.5, 0.4, 0]]])


@pytest.mark.parametrize(
    ("kind", "points", "cell", "expected"),
    [
        ("line", SQUARE, [1, 2], 1),
        ("line3", BULGE, [1, 2, 5], 1),
        ("triangle6", BULGE, [0, 1, 2, 4, 5, 8], 0.5 + 0.2 - 0.2 / 3),
        ("quad", SQUARE[:, [0, 2, 1]] + 5, range(4), 1),
        ("quad8", BULGE, range(8), 1.2),
        ("quad9", BULGE, range(9), 1.2),
        ("tetra", CUBE, [0, 1, 3, 4], 1 / 6),
        ("hexahedron", CUBE, range(8), 1),
    ],
)
def test_each_kind_of_cell_has_its_nodes_in_order(save_mesh, kind, points, cell, expected):
    mesh = fem.read_mesh(save_mesh("cell.vtu", points, {kind: [list(cell)]}))
    assert compute_size(mesh.dx) == pytest.approx(expected)


@pytest.mark.parametrize("suffix", ["vtu", "xdmf"])
def test_integer_arrays_name_the_parts(save_mesh, suffix):
    cells = [("triangle", TRIANGLES), ("line", [[3, 0], [1, 2]])]
    data = {"tag": [[1, 2], [5, 5]], "stress": [[0.5, 0.6], [0.0, 0.0]]}
    mesh = fem.read_mesh(save_mesh(f"square.{suffix}", SQUARE, cells, cell_data=data))
    assert sorted(mesh.regions) == ["1", "2"]
    assert compute_size(mesh.ds("5")) == pytest.approx(2)


def test_facets_may_come_in_a_second_file(save_mesh):
    cells = save_mesh("cells.xdmf", SQUARE, {"triangle": TRIANGLES})
    tagged = {"cells": {"line": [[3, 0]]}, "cell_data": {"tag": [[4]]}}
    mesh = fem.read_mesh(cells, facets=save_mesh("facets.xdmf", SQUARE, **tagged))
    assert compute_size(mesh.ds("4")) == pytest.approx(1)
    with pytest.raises(ValueError, match="same nodes"):
        fem.read_mesh(cells, facets=save_mesh("others.xdmf", SQUARE[::-1], **tagged))


DECK = """*Heading
*Part, name=Block
*Include, input=nodes.inp
*Element, type=DC3D8
10, 1, 2, 5, 4, 7, 8,
 11, 10
** The second brick is twice as long.
*Element, type=C3D8R, elset=Long
20, 2, 3, 6, 5, 8, 9, 12, 11
*Elset, elset=Short
10,
*Elset, elset=Both
short, LONG
*Nset, nset=Both, generate
1, 12
*End Part
*Assembly, name=Assembly
*Instance, name=Block-1, part=Block
*End Instance
*Node
1, 50., 50., 50.
*Nset, nset=Left, instance=Block-1, generate
1, 10, 3
*Elset, elset=Left, instance=Block-1
10,
*Elset, elset=_Far_S4, internal, instance=Block-1
20,
*Surface, type=ELEMENT, name=Far
_Far_S4, S4
*Surface, name=Top
Block-1.Both, S2
*End Assembly
"""


def test_an_abaqus_part_keeps_its_sets_and_surfaces(tmp_path):
    nodes = [(x, y, z) for z in (0, 1) for y in (0, 1) for x in (0, 1, 3)]
    lines = [f"{i}, {x}, {y}, {z}\n** A comment\n" for i, (x, y, z) in enumerate(nodes, start=1)]
    (tmp_path / "nodes.inp").write_text("*Node\n" + "".join(lines))
    (tmp_path / "block.inp").write_text(DECK)
    mesh = fem.read_mesh(tmp_path / "block.inp")
    volumes = {name: compute_size(mesh.dx(name)) for name in mesh.regions}
    assert volumes == pytest.approx({"Long": 2, "Short": 1, "Both": 3, "Left": 1})
    centers = {
        name: dolfinx.mesh.compute_midpoints(mesh, 2, facets).mean(axis=0).tolist()
        for name, facets in mesh.boundaries.items()
        if name != "boundary"
    }
    assert centers == {"Left": [0, 0.5, 0.5], "Far": [3, 0.5, 0.5], "Top": [1.25, 0.5, 1]}

    (tmp_path / "block.inp").write_text(DECK + "*Instance, name=Block-2, part=Block\n")
    with pytest.raises(ValueError, match="several parts"):
        fem.read_mesh(tmp_path / "block.inp")


@pytest.mark.parametrize(
    ("points", "cells", "message"),
    [
        (BULGE, {"triangle": [[0, 1, 4]], "quad": [[0, 1, 2, 3]]}, "quad and triangle"),
        (CUBE, {"wedge": [[0, 1, 2, 4, 5, 6]]}, "wedge"),
        (CUBE, {"quad": [[0, 1, 2, 3], [0, 1, 5, 4]]}, "physical group for the domain"),
        (SQUARE, {"quad": [[0, 1, 2, 2]]}, "node twice"),
        (SQUARE, {"triangle": TRIANGLES, "line": [[1, 3]]}, "not on any cell"),
    ],
)
def test_an_unsupported_mesh_is_rejected(save_mesh, points, cells, message):
    tags = {"tag": [[1] * len(block) for block in cells.values()]}
    with pytest.raises(ValueError, match=message):
        fem.read_mesh(save_mesh("mesh.vtu", points, cells, cell_data=tags))


@pytest.mark.parametrize("name", ["a.msh", "a.vtu", "a.xdmf", "a.inp", "a.step", "cut.msh"])
def test_a_damaged_or_unknown_file_is_rejected(tmp_path, name):
    text = (MESHES / "plate_22.msh").read_text()
    (tmp_path / name).write_text(text[:-15] if name == "cut.msh" else "not a mesh\n")
    with pytest.raises(ValueError, match=name):
        fem.read_mesh(tmp_path / name)


def test_ranks_share_a_mesh_and_its_names(run_script):
    code = f"""
        import dolfinx, pytest
        from mpi4py import MPI
        from pde_dci import fem
        mesh = fem.read_mesh({str(MESHES / "plate_22.msh")!r}, MPI.COMM_WORLD)
        parts = mesh.dx("steel"), mesh.dx("plate"), mesh.ds("ends"), mesh.dS("seam")
        local_sizes = [dolfinx.fem.assemble_scalar(dolfinx.fem.form(1 * part)) for part in parts]
        assert list(map(mesh.comm.allreduce, local_sizes)) == pytest.approx([1, 3, 2, 1])
        assert 0 < local_sizes[1] < 3
        with pytest.raises(ValueError, match="no file"):
            fem.read_mesh("missing.msh", MPI.COMM_WORLD)
    """
    process = run_script(code, ranks=2)
    assert process.returncode == 0, process.stderr
