"""Nonlinear and time-dependent problems, against closed forms."""

import basix.ufl
import dolfinx
import numpy as np
import pytest
import ufl
from scipy import optimize
from ufl import dot, exp, grad, pi, sin

from pde_dci import fem


def create_bratu_model():
    mesh = fem.unit_interval(40)
    u, v = mesh.functions(3)
    (rate,) = fem.parameters(mesh, "rate")
    residual = (dot(grad(u), grad(v)) - rate * exp(u) * v) * mesh.dx
    return fem.PDEModel(
        residual == 0, u, dirichlet={"boundary": 0}, outputs={"q": fem.probe(u, 0.5)}
    )


@pytest.mark.parametrize("rate", [0, 1, 3.5])
def test_bratus_problem(rate):
    theta = optimize.brentq(lambda t: t - np.sqrt(2 * rate) * np.cosh(t / 4), 0, 4.79)
    assert create_bratu_model()([[rate]]) == pytest.approx(2 * np.log(np.cosh(theta / 4)), abs=1e-9)


def test_a_problem_with_no_solution_names_its_parameters_and_leaves_the_model_usable():
    model = create_bratu_model()
    before = model([[1.0]])
    with pytest.raises(fem.SolveError, match=r"rate = 4\.0"):
        model([[1.0], [4.0]])
    assert model([[1.0]]) == before


@pytest.mark.parametrize("right", [1e-3, 1, 30])
def test_a_strongly_nonlinear_conductivity_with_a_parameter_on_the_boundary(right):
    mesh = fem.unit_interval(200)
    u, v = mesh.functions()
    (value,) = fem.parameters(mesh, "value")
    residual = (1 + u**2) * dot(grad(u), grad(v)) * mesh.dx
    model = fem.PDEModel(
        residual == 0, u, dirichlet={"left": 0, "right": value}, outputs={"q": fem.probe(u, 0.5)}
    )
    # Kirchhoff's transform, u + u³/3, is linear in x, and is exact at the nodes.
    middle = model([[right]]).item()
    assert middle + middle**3 / 3 == pytest.approx((right + right**3 / 3) / 2, rel=1e-11)


def test_a_switch_on_the_solution_is_not_classified_as_linear():
    mesh = fem.unit_interval(4)
    u, v = mesh.functions()
    (level,) = fem.parameters(mesh, "level")
    residual = (u - level - ufl.conditional(u > 0.5, 1, 0)) * v * mesh.dx
    model = fem.PDEModel(residual == 0, u, outputs={"q": fem.average(u)})
    assert model([[0.25], [1]])[:, 0] == pytest.approx([0.25, 2])


def test_coupled_unknowns_of_very_different_size_both_converge():
    mesh = fem.unit_interval(3)
    part = basix.ufl.element("P", "interval", 1)
    space = dolfinx.fem.functionspace(mesh, basix.ufl.mixed_element([part, part]))
    w = dolfinx.fem.Function(space)
    (big, small), (v, q) = ufl.split(w), ufl.TestFunctions(space)
    (p,) = fem.parameters(mesh, "p")
    residual = ((big - 1e6) * v + (exp(1e9 * small) - p) * q) * mesh.dx
    model = fem.PDEModel(residual == 0, w, outputs={"q": fem.average(small)})
    assert model([[20]]) == pytest.approx(1e-9 * np.log(20), rel=1e-11, abs=0)


def test_fields_that_stay_at_zero_or_start_late_converge():
    mesh = fem.unit_interval(7)
    part = basix.ufl.element("P", "interval", 1)
    w = dolfinx.fem.Function(dolfinx.fem.functionspace(mesh, basix.ufl.mixed_element([part] * 3)))
    (a, late, zero), tests = ufl.split(w), ufl.TestFunctions(w.function_space)
    (p,) = fem.parameters(mesh, "p")
    equations = ufl.as_vector([a + a**3 - p, late - a**2, zero - a.dx(0)])
    residual = dot(equations, ufl.as_vector(tests)) * mesh.dx
    outputs = {"late": fem.average(late), "zero": fem.average(zero)}
    assert fem.PDEModel(residual == 0, w, outputs=outputs)([[10]])[0] == pytest.approx(
        [4, 0], abs=1e-11
    )


@pytest.mark.parametrize(("implicit", "order"), [(1, 1), (0.5, 2)])
def test_heat_decays_at_the_schemes_order(implicit, order):
    def compute_error(steps):
        mesh = fem.unit_interval(16)
        u, v = mesh.functions(3)
        k, height = fem.parameters(mesh, "k", "height")
        time = fem.Time(u, 0.2, steps, initial=height * sin(pi * mesh.x[0]), record=[0, 0.1, 0.2])
        middle = implicit * u + (1 - implicit) * time.previous
        residual = ((u - time.previous) / time.dt * v + k * dot(grad(middle), grad(v))) * mesh.dx
        model = fem.PDEModel(
            residual == 0, u, dirichlet={"boundary": 0}, outputs={"q": fem.probe(u, 0.5)}, time=time
        )
        assert model.output_names == ("q@0", "q@0.1", "q@0.2")
        return abs(model([[0.5, 3]]) - 3 * np.exp(-0.5 * np.pi**2 * np.array([0, 0.1, 0.2]))).max()

    assert np.log2(compute_error(10) / compute_error(20)) == pytest.approx(order, abs=0.05)


@pytest.mark.parametrize("nonlinear", [False, True])
def test_time_in_coefficients_boundary_values_and_outputs(nonlinear):
    mesh = fem.unit_square(3)
    u, v = mesh.functions(2)
    (p,) = fem.parameters(mesh, "p")
    time = fem.Time(u, end=2, steps=5, initial=mesh.x[0] ** 2)
    exact = mesh.x[0] ** 2 + p * time.t

    def compute_conductivity(u):
        return 1 + time.t + (u if nonlinear else 0)

    source = p - ufl.div(compute_conductivity(exact) * grad(exact))
    residual = (u - time.previous) / time.dt * v + compute_conductivity(u) * dot(grad(u), grad(v))
    model = fem.PDEModel(
        residual * mesh.dx == source * v * mesh.dx,
        u,
        dirichlet={"boundary": exact},
        outputs={"q": fem.probe(u * time.t, (0.4, 0.5))},
        time=time,
    )
    for model.fast in (True, False):
        assert model([[3], [1]])[:, 0] == pytest.approx([12.32, 4.32], rel=1e-11)
    assert model.solution([3]).x.array.max() == pytest.approx(7)


@pytest.mark.parametrize(
    "options", [{"end": 0}, {"steps": 0}, {"record": [0.25]}, {"record": [1, 0.5]}, {"record": [2]}]
)
def test_invalid_times_are_rejected(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fem.Time(fem.unit_interval(2).functions()[0], **{"end": 1, "steps": 10} | options)


def test_a_vector_rotates_in_time():
    mesh = fem.unit_square(2)
    u, v = mesh.functions(shape=(2,))
    (speed,) = fem.parameters(mesh, "speed")
    time = fem.Time(u, end=1, steps=4, initial=(mesh.x[0], 0))
    residual = dot((u - time.previous) / time.dt - speed * ufl.perp(u + time.previous) / 2, v)
    outputs = {"x": fem.probe(u[0], (1, 1)), "y": fem.probe(u[1], (1, 1))}
    angle = 4 * 2 * np.arctan(3 / 8)  # The midpoint rule rotates by 2 arctan(ω Δt / 2) per step.
    model = fem.PDEModel(residual * mesh.dx == 0, u, outputs=outputs, time=time)
    assert model([[3]])[0] == pytest.approx([np.cos(angle), np.sin(angle)])


@pytest.mark.parametrize(("steps", "magnitude"), [(40, lambda u: u), (20, abs)])
def test_saturating_uptake_converges_to_the_positive_root(steps, magnitude):
    """u′ = -k u / (K + u). Backward Euler's step is a quadratic, with a false root below -K."""
    mesh = fem.unit_interval(2)
    u, v = mesh.functions()
    (k,) = fem.parameters(mesh, "k")
    time = fem.Time(u, end=2, steps=steps, initial=1, record=[1])
    residual = ((u - time.previous) / time.dt + k * u / (0.01 + magnitude(u))) * v * mesh.dx
    model = fem.PDEModel(residual == 0, u, outputs={"q": fem.average(u)}, time=time)
    rates, expected = np.linspace(0.7, 3, 12), np.ones(12)
    for _ in range(steps // 2):
        b = 0.01 + rates * 2 / steps - expected
        expected = (np.sqrt(b**2 + 0.04 * expected) - b) / 2
    assert model(rates[:, None])[:, 0] == pytest.approx(expected, abs=1e-9)
