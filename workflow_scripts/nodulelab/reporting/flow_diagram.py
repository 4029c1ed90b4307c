"""The flow of nodules through a study, as boxes and arrows."""

from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import wrap
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from nodulelab.reporting.canvas import TWO_COLUMNS_IN, panels

# All lengths are in inches.
LINE, PADDING, GAP, LETTER = 0.14, 0.06, 0.24, 0.057
WIDTH = TWO_COLUMNS_IN - 0.1
# A box is its heading and further lines.
Box = Sequence[str]


@dataclass(frozen=True)
class Flow:
    """One cohort. `left_out` may be empty, and so may its `parts`."""

    listed: Box
    left_out: Box
    included: Box
    parts: Sequence[Box]


def _box(axes: Any, box: Box, middle: float, top: float, width: float, colour: str = "white") -> float:
    """Returns its lower edge."""
    letters = int((width - 2 * PADDING) / LETTER)
    lines = [(line, not place) for place, text in enumerate(box) for line in wrap(text, letters)]
    height = LINE * len(lines) + 2 * PADDING
    axes.add_patch(Rectangle((middle - width / 2, top), width, height, facecolor=colour, edgecolor="black", lw=0.7))
    for place, (line, bold) in enumerate(lines):
        level = top + PADDING + LINE * (place + 0.5)
        axes.text(middle, level, line, ha="center", va="center", fontweight="bold" if bold else "normal")
    return top + height


def _arrow(axes: Any, *points: tuple[float, float]) -> None:
    axes.plot(*zip(*points, strict=True), color="black", lw=0.7, solid_capstyle="butt")
    style = {"arrowstyle": "-|>", "color": "black", "lw": 0.7, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", points[-1], points[-2], arrowprops=style)


def _cohort(axes: Any, flow: Flow, top: float) -> float:
    middle, width = WIDTH / 2, 3.4
    if not flow.left_out and not flow.parts:
        return _box(axes, [flow.listed[0], *flow.included[1:], "None left out"], middle, top, width, "#eef4fa")
    start = _box(axes, flow.listed, middle, top, width)
    end = start + GAP
    if flow.left_out:
        side = WIDTH - middle - 0.35
        lower = _box(axes, flow.left_out, WIDTH - side / 2 - 0.02, start + GAP / 2, side)
        level, end = (start + GAP / 2 + lower) / 2, lower + GAP / 2
        _arrow(axes, (middle, level), (WIDTH - side - 0.02, level))
    _arrow(axes, (middle, start), (middle, end))
    start = bottom = _box(axes, flow.included, middle, end, width, "#eef4fa")
    for place, part in enumerate(flow.parts):
        share = WIDTH / len(flow.parts)
        centre, level = share * (place + 0.5), start + GAP / 2
        _arrow(axes, (middle, start), (middle, level), (centre, level), (centre, level + 0.7 * GAP))
        bottom = max(bottom, _box(axes, part, centre, level + 0.7 * GAP, min(share - 0.15, width)))
    return bottom


def flow_diagram(flows: Sequence[Flow]) -> Figure:
    figure, (axes,) = panels(1, 1)
    bottom = -1.5 * GAP
    for flow in flows:
        bottom = _cohort(axes, flow, bottom + 1.5 * GAP)
    axes.set(xlim=(0, WIDTH), ylim=(bottom + 0.02, -0.02))
    axes.axis("off")
    figure.set_figheight(bottom + 0.12)
    return figure
