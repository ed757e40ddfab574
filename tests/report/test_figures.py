"""Axis labels do not overlap, and there are enough of them to give a scale."""

from itertools import pairwise

import numpy as np
import pytest

from pde_dci.report import Panel, Plot, Series
from pde_dci.report.figures import _build_figure


def draw_first_axes(panel, panel_count=1):
    canvas = _build_figure(Plot("plot", "", [panel] * panel_count, columns=min(panel_count, 3)))
    canvas.draw()
    return canvas.figure.axes[0]


def get_visible_labels(axis):
    low, high = axis.get_view_interval()
    return [tick.label1 for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]


@pytest.mark.parametrize("panel_count", [1, 4])
@pytest.mark.parametrize(
    ("x", "style", "scale"),
    [
        (np.linspace(-1, 1), "line", "linear"),
        (np.linspace(-0.0175, -0.0025), "line", "linear"),
        (np.linspace(2931.5, 2932.5), "line", "linear"),
        (np.geomspace(1e-6, 2.5e-5), "line", "log"),
        (np.geomspace(1e-4, 4e-4), "line", "log"),
        (2.0 ** -np.arange(5), "markers", "log"),
        (10_000 * np.arange(1, 6), "markers", "linear"),
    ],
)
def test_numeric_labels_are_separated_and_match_their_positions(x, style, scale, panel_count):
    panel = Panel("x", "y", [Series("", x, np.ones(len(x)), style)], scale)
    axis = draw_first_axes(panel, panel_count).xaxis
    labels = get_visible_labels(axis)
    boxes = [label.get_window_extent() for label in labels]
    assert len(boxes) >= 2 and all(b.x0 - a.x1 > 10 for a, b in pairwise(boxes))
    if not axis.get_offset_text().get_text():
        values = [float(label.get_text().replace("−", "-")) for label in labels]
        assert values == pytest.approx([label.get_position()[0] for label in labels])


def test_overlapping_names_are_rotated_and_none_is_dropped():
    for names, angle in [(["a", "b"], 0), ([f"a long name {i}" for i in range(5)], 30)]:
        panel = Panel("", "y", [Series("", names, np.ones(len(names)), "bars")])
        labels = get_visible_labels(draw_first_axes(panel).xaxis)
        assert [(x.get_text(), x.get_rotation()) for x in labels] == [(n, angle) for n in names]


def test_mesh_sizes_get_one_tick_each():
    panel = Panel("h", "error", [Series("", [2.0, 1.0, 0.5], [4, 1, 0.25])], "log", "log")
    assert [label.get_text() for label in get_visible_labels(draw_first_axes(panel).xaxis)] == [
        "0.5",
        "1",
        "2",
    ]


@pytest.mark.parametrize("ratio", [1.5, 4, 7, 25, 60, 200])
def test_a_log_axis_has_two_labels_or_more(ratio):
    panel = Panel("x", "y", [Series("", [0, 1], [1.3e-5, 1.3e-5 * ratio])], y_scale="log")
    assert len(get_visible_labels(draw_first_axes(panel).yaxis)) >= 2


@pytest.mark.parametrize("scale", ["linear", "log"])
def test_a_legend_covers_no_curve(scale):
    x = np.linspace(0, 1, 400)
    series = [Series(f"wave {k}", x, 2 + np.sin(30 * x + k), "line") for k in range(3)]
    axes = draw_first_axes(Panel("x", "y", series, y_scale=scale))
    box = axes.get_legend().get_window_extent()
    assert not any(box.count_contains(axes.transData.transform(c.get_xydata())) for c in axes.lines)


@pytest.mark.parametrize("panel_count", [1, 4])
def test_long_names_stay_in_the_figure_and_avoid_the_offset_text(panel_count):
    name = "Young's modulus of the outer composite skin layer [Pa]"
    axes = draw_first_axes(
        Panel(name, name, [Series("", [2e11, 3e11], [0, 1], "line")]), panel_count
    )
    x, y = (axis.label.get_window_extent() for axis in (axes.xaxis, axes.yaxis))
    assert axes.get_xlabel().split() == name.split()
    assert x.x0 >= 0 and y.y1 <= axes.figure.bbox.y1
    assert not x.overlaps(axes.xaxis.offsetText.get_window_extent())
