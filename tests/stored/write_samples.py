"""Write one small sample of every stored format, with the values that it must give when opened.

    python tests/stored/write_samples.py tests/stored/format_N

Run it once per format version, with the release that introduces the version. The files in
format_1/ were written by commit f77d5e1 and must never be regenerated.
"""

import json
import sys
from pathlib import Path

import numpy as np
from scipy import stats

import pde_dci as dci
from pde_dci import report, surrogates

INITIAL = dci.Independent(k=stats.lognorm(0.4), h=stats.uniform(1, 2), g=stats.gamma(3.0))
POINTS = np.array([[0.7, 1.2, 2.0], [1.0, 2.0, 3.5], [1.9, 2.9, 0.8], [1.3, 1.5, 6.0]])
CHAIN_OPTIONS = {
    "adaptive": {"method": "adaptive"},
    "hmc": {"method": "hmc"},
    "pcn": {"method": "pcn"},
    "delayed": {"method": "adaptive", "coarse": lambda rows: 1.05 * rows @ LinearModel.matrix.T},
}
CHAIN_SIZES = {"chains": 2, "warmup": 80}
DRAW_COUNT = 30


class LinearModel:
    matrix = np.array([[1.0, 0.5], [-0.3, 1.0], [0.2, 0.2]])

    def __call__(self, rows):
        return rows @ self.matrix.T

    def jacobian(self, rows):
        return np.broadcast_to(self.matrix, (len(rows), 3, 2))


def predict_outputs(rows):
    k, h, g = rows.T
    return np.column_stack([np.sin(h) / k + 0.1 * g, np.sqrt(k * h) * np.exp(-0.05 * g)])


def create_posterior():
    return dci.Posterior(LinearModel(), [stats.norm()] * 2, [0.8, -0.4, 0.1], noise=0.5)


def build_surrogates():
    families = ["chaos", "smolyak", "adaptive", "linear-spline", "cubic-spline"]
    families += ["sparse", "least-squares", "gp", "gp-smooth", "active"]
    built = {name: surrogates.sequence(name, predict_outputs, INITIAL, [2])[2] for name in families}
    runs = dci.run(predict_outputs, INITIAL, 60, rng=0)
    correlated = stats.multivariate_normal([1.2, 2, 3], 0.01 * (np.eye(3) + 1))
    subspace = surrogates.active_subspace(built["chaos"], INITIAL, dimension=2)
    return built | {
        "correlated": dci.project(predict_outputs, correlated, degree=2),
        "dependent": dci.regress(runs, degree=2, sparse=False),
        "heavy-tailed": dci.project(np.arctan, [stats.t(3)] * 3, degree=2),
        "ridge-spline": subspace.build(surrogates.spline, predict_outputs, INITIAL, points=5),
        "unknown-error": type(built["chaos"])(
            built["chaos"].space, built["chaos"].indices, built["chaos"].coefficients
        ),
    }


def describe_surrogate(surrogate):
    """The values, as lists, that a stored surrogate must reproduce."""
    values = {
        "outputs": surrogate(POINTS),
        "local_error": surrogate.local_error(POINTS),
        "error": surrogate.error,
        "solves": surrogate.solves,
    }
    if isinstance(surrogate, surrogates.Expansion):
        values |= {"mean": surrogate.mean, "variance": surrogate.variance}
    if isinstance(surrogate, surrogates.GaussianProcess):
        values["variance"] = surrogate.variance(POINTS)
    return {name: np.asarray(value).tolist() for name, value in values.items()}


def create_report():
    series = [
        report.Series("curve", [0, 1, 2], [1.0, np.nan, 3.0], "line", band=[[0, 1, 2], [2, 3, 4]]),
        report.Series("histogram", [0, 1, 2], [0.25, 0.75], "steps"),
    ]
    grid = np.array([(x, y) for x in range(3) for y in range(3)], float)
    heatmap = report.Heatmap.from_points("sum", grid, grid.sum(axis=1))
    panels = [
        report.Panel("x", "y", series, y_limits=[0, 5], title="Curves"),
        report.Panel("x", "y", heatmap=heatmap),
    ]
    rows = [["=k", 1, 0.1, True], ["λ", None, np.inf, False]]
    return report.Report(
        "Stored report",
        tables=[report.Table("values", "Values", ["name", "count", "mean", "flag"], rows, "Note")],
        plots=[report.Plot("curves", "Curves", panels, "Caption", columns=2)],
        checks=[report.Check("First", True, "Good"), report.Check("Second", False, "Bad", False)],
        notes=["A note."],
        settings={"samples": 100, "names": ["k", "h"]},
        seed=7,
        attachments=[report.Attachment("extra.txt", "Text", lambda path: path.write_text("extra"))],
    )


def write_samples(directory):
    expected = {"surrogates": {}, "chains": {}}
    for name, surrogate in build_surrogates().items():
        surrogate.save(directory / "surrogates" / f"{name}.npz")
        expected["surrogates"][name] = describe_surrogate(surrogate)
    for name, options in CHAIN_OPTIONS.items():
        store = directory / "chains" / name
        chains = dci.sample(
            create_posterior(), DRAW_COUNT, 3, store=store, **CHAIN_SIZES, **options
        )
        expected["chains"][name] = {
            "draws": chains.draws.tolist(),
            "log_likelihood": chains.log_likelihood.tolist(),
            "solves": chains.solves,
        }
    runs = dci.run(predict_outputs, INITIAL, 40, rng=5, store=directory / "runs")
    expected["runs"] = {"parameters": runs.parameters.tolist(), "outputs": runs.outputs.tolist()}
    create_report().save(directory / "report")
    (directory / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    write_samples(Path(sys.argv[1]))
