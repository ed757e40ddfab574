import basix.ufl
import dolfinx
import numpy as np
import pytest
import ufl
from mpi4py import MPI
from ufl import grad

from pde_dci import fem


def evaluate_outputs(mesh, degree, function, outputs):
    """Return the outputs of a model whose solution is a polynomial in its space."""
    u, v = mesh.functions(degree)
    (scale,) = fem.parameters(mesh, "scale")
    equation = u * v * mesh.dx == scale * function(mesh.x) * v * mesh.dx
    return fem.PDEModel(equation, u, outputs=dict(enumerate(outputs(u))))([[1.0]])[0]


@pytest.mark.parametrize(
    ("dim", "shape", "degree"),
    [
        (1, None, 3),
        (2, None, 1),
        (2, None, 3),
        (2, "quadrilateral", 2),
        (3, None, 2),
        (3, "hexahedron", 1),
    ],
)
def test_boxes_that_cut_cells_and_probes_are_exact_for_the_elements_polynomials(dim, shape, degree):
    mesh = fem.grid(3, [(0, 1)] * dim, shape=shape)
    rng = np.random.default_rng(0)
    boxes, points = rng.uniform((-0.1, 0.5), (0.45, 1.1), (4, dim, 2)), rng.uniform(0, 1, (5, dim))
    boxes[0], boxes[1] = [0, 2 / 3], [0.4, 0.45]
    actual = evaluate_outputs(
        mesh,
        degree,
        lambda x: sum((i + 1) * x[i] ** degree for i in range(dim)),
        lambda u: [fem.probe(u, points), *(fem.average(u, box=box) for box in boxes)],
    )
    low, high = boxes.clip(0, 1).T
    means = (high ** (degree + 1) - low ** (degree + 1)) / (degree + 1) / (high - low)
    factors = np.arange(1, dim + 1)
    assert actual == pytest.approx([*points**degree @ factors, *factors @ means], abs=1e-12)


def test_distorted_quadrilaterals():
    mesh = fem.unit_square(5, shape="quadrilateral")
    x = mesh.geometry.x
    x[:, 0] += 0.3 * x[:, 0] * (1 - x[:, 0]) * x[:, 1] ** 2
    actual = evaluate_outputs(
        mesh,
        1,
        lambda x: x[0] + 2 * x[1],
        lambda u: [
            fem.probe(u, (0.33, 0.77)),
            fem.average(u, box=[(0.1, 0.7), (0.3, 0.9)]),
            fem.flux(grad(u), "right"),
        ],
    )
    assert actual == pytest.approx([1.87, 1.6, 1], abs=1e-12)


def test_averages_and_fluxes_over_named_parts():
    mesh = fem.grid(4, [(0, 2), (0, 1)], regions={"west": lambda x: x[0] < 1})
    seam = dolfinx.mesh.locate_entities(mesh, 1, lambda x: np.isclose(x[0], 1.5))
    mesh = fem.Mesh(mesh, boundaries={"seam": seam})
    actual = evaluate_outputs(
        mesh,
        2,
        lambda x: x[0] ** 2,
        lambda u: [
            *(
                fem.average(u, over)
                for over in (None, "west", "right", "seam", mesh.ds("left", "right"))
            ),
            fem.flux(-3 * grad(u), "right"),
            fem.flux(grad(u)),
            ufl.sqrt(u + 1e-14) * u.dx(0) * mesh.dx("west"),
            ufl.div(grad(u)) * mesh.dx,
        ],
    )
    assert actual == pytest.approx([4 / 3, 1 / 3, 4, 2.25, 2, -12, 4, 2 / 3, 4])


def test_a_probe_on_a_vertex_a_facet_or_the_boundary_is_counted_once():
    points = [(0.5, 0.5), (0.5, 0.3), (0.6, 0.6), (1, 1), (0, 0.1), (0.1 + 0.2 + 0.7 + 1e-15, 0.5)]
    actual = evaluate_outputs(
        fem.unit_square(4), 1, lambda x: 1 + x[0], lambda u: [fem.probe(u, points)]
    )
    assert actual == pytest.approx([1.5, 1.5, 1.6, 2, 1, 2])


def create_polygon(sides):
    """Straight triangles that fan out to points on the unit circle."""
    boundary_points = np.exp(2j * np.pi * np.arange(sides) / sides)
    points = np.vstack([[0, 0], np.column_stack([boundary_points.real, boundary_points.imag])])
    cells = np.array([[0, 1 + i, 1 + (i + 1) % sides] for i in range(sides)])
    element = ufl.Mesh(basix.ufl.element("Lagrange", "triangle", 1, shape=(2,)))
    return fem.Mesh(dolfinx.mesh.create_mesh(MPI.COMM_SELF, cells, element, points))


@pytest.mark.parametrize(
    "create_mesh", [lambda: create_polygon(10), lambda: create_polygon(90), lambda: fem.disc(3)]
)
def test_sensors_on_a_curved_boundary_are_evaluated_and_those_beyond_it_rejected(create_mesh):
    angles = np.append(np.random.default_rng(0).uniform(0, 7, 200), np.pi / 5 * np.arange(10))
    boundary_points = np.column_stack([np.cos(angles), np.sin(angles)]).round(5)
    u, _ = create_mesh().functions(2)
    u.interpolate(lambda x: x[0] - 2 * x[1])
    assert fem.measure(fem.probe(u, boundary_points)) == pytest.approx(
        boundary_points @ [1, -2], abs=1e-12
    )
    for point in 1.15 * boundary_points[::10]:
        with pytest.raises(ValueError, match="outside the mesh"):
            fem.probe(u, point)


@pytest.mark.parametrize("size", [1e-7, 1e6])
def test_probes_work_at_any_scale(size):
    mesh = fem.grid(4, [(0, size)] * 2)
    points = size * np.array([(0.3, 0.45), (0.45, 0.3), (1, 1)])
    actual = evaluate_outputs(mesh, 1, lambda x: x[0] / size, lambda u: [fem.probe(u, points)])
    assert actual == pytest.approx([0.3, 0.45, 1])
    with pytest.raises(ValueError, match="outside the mesh"):
        fem.probe(mesh.functions()[0], (1.001 * size, 0))


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (lambda u: fem.probe(u, [(0.5, 0.5), (1.5, 0.25)]), r"\(1.5, 0.25\) is outside"),
        (lambda u: fem.probe(u, (0.5, 0.5, 0.5)), r"shape \(n, 2\)"),
        (lambda u: fem.probe(grad(u), (0.5, 0.5)), "one component"),
        (lambda u: fem.average(u, box=[(2, 3), (0, 1)]), "outside the mesh"),
        (lambda u: fem.average(u, box=[(0.6, 0.4), (0, 1)]), r"\(lower, upper\)"),
        (lambda u: fem.average(u, "lid"), "'lid' must name.*'top'"),
        (lambda u: fem.flux(grad(u), "lid"), "no boundary named 'lid'"),
    ],
)
def test_invalid_outputs_are_rejected(output, message):
    with pytest.raises(ValueError, match=message):
        output(fem.unit_square(2).functions()[0])
