"""Every size above its limit is rejected, by a message that names it."""

import numpy as np
import pytest

from pde_dci import benchmarks, fem, fields

SQUARE = [(0, 1)] * 2


def create_series(modes=3):
    return fields.karhunen_loeve(fields.exponential(0.3), SQUARE, modes)


def create_unknown():
    return fem.unit_square(2).functions()[0]


SIZES = [
    ("cells", fem.unit_interval),
    ("cells", lambda n: fem.unit_square((2, n))),
    ("rings", fem.disc),
    ("degree", lambda n: fem.unit_square(2).functions(n)),
    ("shape", lambda n: fem.unit_square(2).functions(1, (n,))),
    ("does not have", lambda n: fem.unit_square(2, regions={"part": [n]})),
    ("steps", lambda n: fem.Time(create_unknown(), 1, n)),
    ("degree", lambda n: fem.random_field(create_series(), fem.unit_square(2), "k", n)),
    (
        "degree",
        lambda n: fem.measure((u := create_unknown()) * u.function_space.mesh.dx(degree=abs(n))),
    ),
    ("modes", lambda n: fem.laplacian_series(fem.unit_square(2), n, 1)),
    ("modes", create_series),
    ("modes", lambda n: fields.Truncated(abs, n)),
    ("cells", benchmarks.aristoff_bangerth),
    ("parameters", benchmarks.chi_square),
    ("outputs", lambda n: benchmarks.chi_square(2, n)),
    ("measurements", benchmarks.conductivity),
    ("rings", lambda n: benchmarks.conductivity(rings=n)),
    ("cells", benchmarks.darcy),
    ("outputs", lambda n: benchmarks.darcy(2, n)),
    ("level", lambda n: benchmarks.darcy(2).approximations([n])),
    ("cells", benchmarks.diffusion),
    ("modes", benchmarks.stuart_teckentrup),
    ("cells", lambda n: benchmarks.stuart_teckentrup(cells=n)),
]


@pytest.mark.parametrize(("word", "call"), SIZES)
def test_out_of_range_sizes_are_rejected(word, call):
    for size in (10**12, -(10**6), np.nan, np.inf, 2.5):
        with pytest.raises(ValueError, match=word):
            call(size)


@pytest.mark.parametrize(
    ("words", "call"),
    [
        ("cells exceeds the limit", lambda: fem.unit_cube(1000)),
        ("matrix entries", lambda: fem.unit_cube(8).functions(8, (3, 3))),
        ("values per call", lambda: benchmarks.diffusion(40).model.solutions(np.zeros((10**6, 2)))),
        ("quadrature degree", lambda: fem.average(create_unknown() ** 1000, box=SQUARE)),
        (
            "record",
            lambda: fem.Time(create_unknown(), 1, 10**6, record=np.linspace(0, 1, 10**6 + 1)),
        ),
        ("regularity", lambda: fem.laplacian_series(fem.unit_square(2), 1, 1e12)),
        ("so short", lambda: fields.karhunen_loeve(fields.exponential(1e-12), SQUARE, 3)),
        ("one number or 2", lambda: fem.grid([], SQUARE)),
        ("extent", lambda: fem.grid(2, [(0, np.inf)])),
        ("length of a", lambda: benchmarks.sobol_g(np.ones(10**6))),
        ("finite", lambda: benchmarks.ishigami(np.nan)),
        ("cells", lambda: benchmarks.diffusion(2).refine(np.nan)),
        ("noise", lambda: benchmarks.conductivity(noise=np.nan)),
    ],
)
def test_sizes_that_are_jointly_too_large_or_not_finite_are_rejected(words, call):
    with pytest.raises(ValueError, match=words):
        call()
