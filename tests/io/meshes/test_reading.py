import sys

import meshio
import pytest

from pde_dci.io.meshes import read_arrays, reading

TRIANGLE = "*Node\n1, 0, 0\n2, 1, 0\n3, 0, 1\n*Element, type=CPS3\n1, 1, 2, 3\n"


def test_a_generated_set_is_limited_before_it_is_allocated(tmp_path):
    path = tmp_path / "one.inp"
    path.write_text(TRIANGLE + "*Nset, nset=ends, generate\n1, 3, 2\n")
    assert read_arrays(path).node_sets["ends"].tolist() == [0, 2]
    path.write_text(TRIANGLE + "*Nset, nset=ends, generate\n1, 1000000000000\n")
    with pytest.raises(ValueError, match="generated set's size must be"):
        read_arrays(path)


def test_a_file_above_the_size_limit_is_not_read(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MAX_MESH_BYTES", len(TRIANGLE) - 1)
    (tmp_path / "one.inp").write_text(TRIANGLE)
    with pytest.raises(ValueError, match="exceeds the limit"):
        read_arrays(tmp_path / "one.inp")


def test_an_abaqus_element_with_an_undefined_node_is_rejected(tmp_path):
    (tmp_path / "one.inp").write_text(TRIANGLE + "2, 1, 2, 9\n")
    with pytest.raises(ValueError, match="does not list"):
        read_arrays(tmp_path / "one.inp")


def test_xdmf_without_h5py_names_the_missing_package(tmp_path, monkeypatch):
    mesh = meshio.Mesh([[0.0, 0], [1, 0], [0, 1]], [("triangle", [[0, 1, 2]])])
    mesh.write(tmp_path / "one.xdmf", data_format="XML")
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ValueError, match="needs the h5py package"):
        read_arrays(tmp_path / "one.xdmf")


def format_gmsh_v2(nodes="7 0 0 0\n3 1 0 0\n900 0 1 0\n5 1 1 0", elements=None, count=4):
    elements = elements or "1 2 2 8 1 7 3 900\n2 1 1 4 7 3\n3 2 0 3 5 900\n4 2 4 9 1 1 1 7 3 900"
    head = "$MeshFormat\n2.2 0 8\n$EndMeshFormat\n"
    return f"{head}$Nodes\n4\n{nodes}\n$EndNodes\n$Elements\n{count}\n{elements}\n$EndElements\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_gmsh_labels_types_and_tags_may_come_in_any_order(tmp_path, newline):
    (tmp_path / "two.msh").write_text(format_gmsh_v2(), newline=newline)
    mesh = read_arrays(tmp_path / "two.msh")
    assert mesh.points[mesh.cells].tolist() == [[[0, 0], [1, 0], [0, 1]], [[1, 0], [1, 1], [0, 1]]]
    assert {name: cells.tolist() for name, cells in mesh.regions.items()} == {"8": [0], "9": [0]}
    assert mesh.facets["4"].tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (format_gmsh_v2(count=10**12), "shorter than its header"),
        (format_gmsh_v2(nodes="7 0 0 0"), "shorter than its header"),
        (format_gmsh_v2(elements="1 2 0 7 3 4", count=1), "does not list"),
        (format_gmsh_v2(elements="1 2 -9 7 3 5", count=1), "corrupt"),
        (format_gmsh_v2(elements="1 21 0 7 3 5", count=1), "first or second order"),
    ],
)
def test_a_gmsh_file_that_is_inconsistent_is_rejected(tmp_path, text, message):
    (tmp_path / "bad.msh").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_arrays(tmp_path / "bad.msh")
