import numpy as np
import pytest
from scipy import stats

from pde_dci.io import parse_distribution

POINTS = np.array([[0.4, 1.2], [0.1, 2.5]])


@pytest.mark.parametrize(
    "text",
    [
        "norm(0.3, .1), lognorm(0.5, 0, 2)",
        "[stats.norm(loc=3e-1, scale=0.1), scipy.stats.lognorm(s=0.5, scale=+2)]",
        "B=lognorm(0.5, scale=2), a=norm(0.3, 0.1)",
    ],
)
def test_arguments_mean_what_they_do_in_scipy(text):
    expected = stats.norm(0.3, 0.1).logpdf(POINTS[:, 0])
    expected += stats.lognorm(0.5, scale=2).logpdf(POINTS[:, 1])
    assert parse_distribution(text, ["a", "b"]).logpdf(POINTS) == pytest.approx(expected)


def test_a_multivariate_normal():
    parsed = parse_distribution("multivariate_normal([0, 1], [[1, -.5], [-.5, 2]])", ["a", "b"])
    expected = stats.multivariate_normal([0, 1], [[1, -0.5], [-0.5, 2]])
    assert parsed.logpdf(POINTS) == pytest.approx(expected.logpdf(POINTS))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("normal(0, 1)", "such as norm"),
        ("poisson(3)", "not a continuous"),
        ("norm(0, -1)", "scale must be positive"),
        ("norm(0,3, 0,1)", r"Write norm\(loc, scale\)"),
        ("norm(mean=0)", r"Write norm\(loc, scale\)"),
        ("beta(2)", r"Write beta\(a, b, loc, scale\)"),
        ("norm(0, nan)", "not valid"),
        ("norm(1/3, 1)", "1 / 3 is not a numeric literal"),
        ("norm(0, 1", "Cannot read"),
        ("norm(0, 1)) + (1", "Cannot read"),
        ("norm(0, 1), norm(0, 1)", "gives 2 .* each of q"),
        ("norm(0, 1), q=norm(0, 1)", "Cannot read"),
        ("q=norm(0, 1), q=norm(0, 2)", "Cannot read"),
        ("z=norm(0, 1)", "describes z"),
        ("multivariate_normal([0, 0], 1)", "has 2 variables"),
        ("multivariate_normal([0, 0], [[1, 0.5], [0, 1]])", "symmetric"),
        ("multivariate_normal([0, 0], [[1, 2], [2, 1]])", "positive"),
    ],
)
def test_invalid_text_is_explained(text, message):
    with pytest.raises(ValueError, match=message):
        parse_distribution(text, ["q"])


@pytest.mark.parametrize("form", ["{}", "norm({}, 1)", "norm(0, 1).mean({})", "norm(**{})"])
def test_text_is_never_executed(tmp_path, form):
    with pytest.raises(ValueError):
        parse_distribution(form.format(f"open({str(tmp_path / 'ran')!r}, 'w')"), ["q"])
    assert not (tmp_path / "ran").exists()
