from xml.etree import ElementTree

import dolfinx
import numpy as np
import pytest

from pde_dci import fem


def read_arrays(directory):
    (path,) = directory.glob("*.vtu")
    tree = ElementTree.parse(path)
    arrays = {a.get("Name"): np.array(a.text.split(), float) for a in tree.iter("DataArray")}
    return arrays, np.array(tree.find(".//Points/DataArray").text.split(), float).reshape(-1, 3)


def test_fields_of_several_kinds_go_in_one_file(tmp_path):
    mesh = fem.unit_square(3)
    (scalar, _), (vector, _) = mesh.functions(2), mesh.functions(shape=(2,))
    cellwise = dolfinx.fem.Function(dolfinx.fem.functionspace(mesh, ("DG", 0)))
    scalar.interpolate(lambda x: x[0] ** 2)
    vector.interpolate(lambda x: x[:2])
    cellwise.x.array[:] = 7
    fields = {"square": scalar, 'a "<position>" & more': vector, "seven": cellwise}
    assert fem.write_fields(tmp_path / "new" / "run.1", fields) == tmp_path / "new" / "run.1.pvd"
    arrays, points = read_arrays(tmp_path / "new")
    assert arrays["square"] == pytest.approx(points[:, 0] ** 2)
    assert arrays['a "<position>" & more'] == pytest.approx(points.ravel())
    assert arrays["seven"].tolist() == [7] * 18
    assert not list((tmp_path / "new").glob(".*"))


def test_fields_on_different_meshes_are_rejected(tmp_path):
    fields = {name: fem.unit_square(2).functions()[0] for name in "ab"}
    with pytest.raises(ValueError, match="same mesh"):
        fem.write_fields(tmp_path / "run", fields)
