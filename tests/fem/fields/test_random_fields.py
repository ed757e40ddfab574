import basix.ufl
import dolfinx
import numpy as np
import pytest
import ufl
from mpi4py import MPI
from scipy import special, stats

from pde_dci import fem, fields

INTERIOR_POINTS = np.random.default_rng(0).uniform(0.01, 0.49, (40, 2))


def create_l_shape(cells):
    """The unit square without its top right quarter."""
    square = fem.unit_square(cells, regions={"ell": lambda x: x.min(axis=0) < 0.5})
    return dolfinx.mesh.create_submesh(square, 2, square.cells("ell"))[0]


def test_meshes_of_one_polygon_give_the_same_modes():
    coarse, fine = (
        fields.karhunen_loeve(fields.exponential(0.2), fem.domain(create_l_shape(cells)), 60)
        for cells in (2, 14)
    )
    predicate_domain = fields.Domain([(0, 1)] * 2, lambda x: x.min(axis=1) < 0.5)
    unmeshed = fields.karhunen_loeve(fields.exponential(0.2), predicate_domain, 60)
    assert fine.modes(INTERIOR_POINTS) == pytest.approx(coarse.modes(INTERIOR_POINTS), abs=1e-8)
    assert fine.modes(INTERIOR_POINTS) == pytest.approx(unmeshed.modes(INTERIOR_POINTS), abs=1e-8)


@pytest.mark.parametrize(
    "create_series",
    [
        lambda mesh: fields.karhunen_loeve(fields.matern(0.5), fem.domain(mesh), 20),
        lambda mesh: fem.laplacian_series(mesh, 20, 1),
    ],
)
def test_meshes_of_a_disc_agree_on_the_leading_modes_and_their_equal_pairs(create_series):
    coarse, fine = (create_series(fem.disc(rings)).modes(INTERIOR_POINTS) for rings in (16, 23))
    assert np.all(np.linalg.norm(coarse - fine, axis=0) < 0.02 * np.linalg.norm(fine, axis=0))


def test_a_field_on_a_sphere_has_the_spectrum_of_spherical_harmonics():
    from scipy.spatial import ConvexHull

    points = stats.uniform_direction(3).rvs(800, random_state=0)
    element = ufl.Mesh(basix.ufl.element("Lagrange", "triangle", 1, shape=(3,)))
    triangles = ConvexHull(points).simplices.astype(np.int64)
    sphere = dolfinx.mesh.create_mesh(MPI.COMM_SELF, triangles, element, points)
    series = fields.karhunen_loeve(fields.squared_exponential(1), fem.domain(sphere), 4)
    fractions = special.spherical_in([0, 1, 1, 1], 1) / np.e
    assert series.kept == pytest.approx(fractions.sum(), abs=0.01)


def test_the_discs_laplacian_has_bessels_eigenpairs():
    series = fem.laplacian_series(fem.disc(12, radius=2), 15, regularity=2)
    zeros = np.concatenate([np.repeat(special.jn_zeros(n, 4), 1 + (n > 0)) for n in range(8)])
    assert series.variances == pytest.approx((np.sort(zeros)[:15] / 2) ** -4, rel=1e-3)
    j, r = zeros[0], np.linalg.norm(3 * INTERIOR_POINTS, axis=1)
    first = np.maximum(special.j0(j * r / 2), 0) / (2 * np.sqrt(np.pi) * special.j1(j))
    assert abs(series.modes(3 * INTERIOR_POINTS)[:, 0]) == pytest.approx(
        first * (2 / j) ** 2, abs=1e-4
    )


def test_the_laplacian_series_on_a_line_is_a_brownian_bridge():
    series = fem.laplacian_series(fem.unit_interval(200), 40, regularity=1)
    x = np.linspace(0, 1, 11)
    modes = series.modes(x)
    assert modes @ modes.T == pytest.approx(np.minimum.outer(x, x) - np.outer(x, x), abs=0.004)
    assert series.kept == pytest.approx(6 * series.variances.sum(), abs=1e-3)


@pytest.mark.parametrize(
    ("mesh", "names", "distance"),
    [
        (lambda: fem.disc(6), (), lambda x: 1 - np.linalg.norm(x, axis=1)),
        (lambda: fem.unit_square(3), ("left",), lambda x: x[:, 0]),
        (lambda: fem.unit_cube(2), (), lambda x: x.min(axis=1)),
        (lambda: fem.unit_cube(2, shape="hexahedron"), ("bottom",), lambda x: x[:, 2]),
    ],
)
def test_the_cutoff_is_a_smooth_step_in_the_distance_to_the_boundary(mesh, names, distance):
    mesh = mesh()
    x = np.random.default_rng(0).uniform(0, 0.7, (300, mesh.geometry.dim))
    t = np.clip(distance(x) / 0.3, 0.01, 0.99)
    step = np.exp(-1 / t) / (np.exp(-1 / t) + np.exp(-1 / (1 - t)))
    assert fem.cutoff(mesh, 0.3, *names)(x) == pytest.approx(step, abs=0.005)


def test_the_band_is_the_link_of_normal_quantiles():
    series = fields.karhunen_loeve(fields.matern(0.5, variance=0.25), [(0, 1)], 15)
    field = fem.random_field(series, fem.unit_interval(300), "F", degree=0)
    draws = series.distribution.sample(40_000, 0)
    band = fem.credible_band(field, draws, lambda F: fem.positive(F, 0.2), level=0.9)
    for name, F in {"estimate": 0, "lower": -1.645 / 2, "upper": 1.645 / 2}.items():
        assert band[name].x.array == pytest.approx(0.2 + 0.8 * np.exp(F), rel=0.02)


def test_a_shared_mesh_gives_the_same_field_as_a_serial_one(run_script):
    code = """
        import numpy as np, pytest
        from mpi4py import MPI
        from pde_dci import fem, fields
        values = []
        for comm in (MPI.COMM_SELF, MPI.COMM_WORLD):
            mesh = fem.disc(4, comm=comm)
            series = fields.karhunen_loeve(fields.matern(0.5), fem.domain(mesh), 8)
            field = fem.random_field(series.times(fem.cutoff(mesh, 0.4)), mesh, "F")
            field.x.array[:] = field.modes @ np.arange(8)
            values.append(fem.measure(fem.probe(field, [(0.1, 0.2), (-0.7, 0.3), (0.5, -0.6)])))
        assert values[1] == pytest.approx(values[0], rel=1e-8)
        with pytest.raises(ValueError, match="not shared"):
            fem.laplacian_series(mesh, 3, 1)
    """
    process = run_script(code, ranks=3)
    assert process.returncode == 0, process.stderr


def test_invalid_input_is_rejected():
    mesh = fem.unit_square(2)
    with pytest.raises(ValueError, match="too coarse for 50 modes"):
        fem.laplacian_series(mesh, 50, 1)
    with pytest.raises(ValueError, match=r"fem\.domain"):
        fields.karhunen_loeve(fields.exponential(1), mesh, 5)
    with pytest.raises(ValueError, match="outside the field's domain"):
        fem.random_field(fem.laplacian_series(fem.unit_square(6), 2, 1), fem.disc(2), "F")
    with pytest.raises(ValueError, match="floor"):
        fem.positive(np.zeros(2), floor=1)
