import numpy as np
import pytest
from matplotlib.image import imread

from pde_dci.report import Heatmap, Panel, Plot, Report, Series


def test_fields_and_bands_are_drawn_and_round_trip_through_a_small_record(tmp_path):
    x = np.linspace(0, 1, 500)
    values = 1e-9 * np.sin(9 * np.outer(x, x))
    values[:100, :100] = np.nan
    panels = [
        Panel("x", "y", heatmap=Heatmap("f", x, x, values)),
        Panel("x", "f", [Series("mean", x[::9], x[::9], "line", (x[::9] - 0.2, x[::9] + 0.2))]),
    ]
    report = Report("", plots=[Plot("field", "", panels)])
    report.save(tmp_path)
    assert Report.load(tmp_path).plots == report.plots
    assert (tmp_path / "report.json").stat().st_size < 200_000
    left, right = np.hsplit(np.ptp(imread(tmp_path / "field.png")[..., :3], axis=2) > 0.1, 2)
    assert left.mean() > 0.3
    assert right.mean() > 0.1


def test_values_at_nodes_are_interpolated_and_nan_outside_the_mesh():
    nodes = np.array([[0, 0], [2, 0], [2, 1], [0, 1]])
    heatmap = Heatmap.from_points("f", nodes, nodes @ [1, 3], triangles=[[0, 1, 2]])
    x, y = np.meshgrid(heatmap.x, heatmap.y, indexing="ij")
    values = np.array(heatmap.values, float)
    assert values[2 * y < x - 0.01] == pytest.approx((x + 3 * y)[2 * y < x - 0.01], abs=1e-3)
    assert np.isnan(values[2 * y > x + 0.01]).all()


def test_wrong_shapes_are_rejected():
    with pytest.raises(ValueError, match=r"\(2, 3\) values"):
        Heatmap("f", [0, 1], [0, 1, 2], np.zeros((3, 2)))
    with pytest.raises(ValueError, match="lower and an upper"):
        Series("", [0, 1], [0, 1], band=([0, 1],))


@pytest.mark.parametrize("panel_count", [1, 2, 3])
@pytest.mark.parametrize("height", [0.4, 1, 2.5, 1e6])
def test_no_label_is_clipped(tmp_path, panel_count, height):
    x = np.linspace(-0.00125, 0.00125, 9)
    heatmap = Heatmap("conductivity", x, height * x, np.outer(x, x) * 800)
    panel = Panel("along", "across", title="a title", heatmap=heatmap)
    Report("", plots=[Plot("field", "", [panel] * panel_count)]).save(tmp_path)
    image = imread(tmp_path / "field.png")
    assert image[[0, -1]].min() == image[:, [0, -1]].min() == 1
