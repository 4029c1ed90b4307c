"""The figures that explain a model: importance, the nomogram and saliency maps."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import gaussian_filter
from scipy.special import logit

from nodulelab.reporting.canvas import COLOURS, GREY, panels
from nodulelab.reporting.phrases import measured

PROBABILITIES = np.array([0.01, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99])
# Of the nomogram's hundred points, about so many lie under one letter.
POINTS_PER_LETTER = 1.45
# An axis below this share of the longest shows only its ends.
SHORT_AXIS = 0.12
# Neighbouring pixels' attributions alternate in sign, so a map is blurred by this share of its width.
BLUR = 0.03
PULL = LinearSegmentedColormap.from_list("pull", [COLOURS[0], COLOURS[5], GREY, COLOURS[4], COLOURS[1]])


def importance(tables: Mapping[str, pd.DataFrame]) -> Figure:
    """Each table has the mean `auc_lost` and its `sd`, by label."""
    heights = [len(table) + 3 for table in tables.values()]
    figure, plots = panels(len(tables), 1, across=1)
    figure.set_figheight(0.2 + 0.16 * sum(heights))
    plots[0].get_gridspec().set_height_ratios([len(table) for table in tables.values()])
    for axes, (title, table) in zip(plots, tables.items(), strict=True):
        rows = np.arange(len(table))
        axes.axvline(0, color=GREY, lw=0.7)
        axes.errorbar(table["auc_lost"], rows, xerr=table["sd"], fmt="o", color=COLOURS[0], ms=3.5, lw=0.9)
        axes.set_yticks(rows, [name if len(name) <= 62 else f"{name[:30]}\u2026{name[-31:]}" for name in table.index])
        axes.set(xlabel="AUC lost when shuffled", ylim=(len(table) - 0.5, -0.5))
        axes.set_title(title, fontweight="bold")
    return figure


def _round_values(low: float, high: float, most: int) -> np.ndarray:
    return np.asarray(MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(low, high))


@dataclass(frozen=True)
class Axis:
    """One predictor of a nomogram: what each marked value adds to the log-odds."""

    name: str
    marks: Mapping[str, float]

    @classmethod
    def of_numbers(cls, name: str, coefficient: float, low: float, high: float, share: float) -> Axis:
        """`share` is its length beside the longest axis. Its ends are round values that take in `low` and `high`."""
        values = _round_values(low, high, max(1, round(8 * share)))
        values = values[np.searchsorted(values, low, "right") - 1 : np.searchsorted(values, high) + 1]
        values = values[[0, -1]] if share < SHORT_AXIS else values
        digits = next(each for each in range(3, 17) if len({measured(value, each) for value in values}) == len(values))
        return cls(name, {measured(value, digits): coefficient * value for value in values})


def nomogram_scales(predictors: Sequence[Axis], intercept: float) -> tuple[list[Axis], Axis]:
    """The predictors' marks in points, up to 100 for the strongest; and the probabilities' in total points."""
    least = [min(axis.marks.values()) for axis in predictors]
    per_logit = 100 / max(max(axis.marks.values()) - low for axis, low in zip(predictors, least, strict=True))
    scaled = [
        Axis(axis.name, {text: (value - low) * per_logit for text, value in axis.marks.items()})
        for axis, low in zip(predictors, least, strict=True)
    ]
    most = sum(max(axis.marks.values()) for axis in scaled)
    totals = (logit(PROBABILITIES) - intercept - sum(least)) * per_logit
    marks = {f"{chance:g}": total for chance, total in zip(PROBABILITIES, totals, strict=True) if 0 <= total <= most}
    return scaled, Axis("", marks)


def _ruler(axes: Any, level: int, marks: Mapping[str, float]) -> None:
    """The ends are labelled first. A label without room above the line goes below it; there, a number gives way."""
    ordered = sorted(marks.items(), key=lambda mark: mark[1])
    taken: dict[float, list[tuple[float, float]]] = {-0.13: [], 0.13: [], 0.4: []}
    axes.plot(list(marks.values()), [level] * len(marks), color="black", lw=0.8)
    for text, place in dict([*ordered[:1], *ordered[-1:], *ordered]).items():
        reach = POINTS_PER_LETTER * (len(text) + 1) / 2
        free = [row for row, others in taken.items() if all(abs(place - at) >= reach + own for at, own in others)]
        if (row := next(iter(free), 0.4)) < 0.4 or any(map(str.isalpha, text)):
            taken[row].append((place, reach))
            axes.plot([place] * 2, [level, level + 0.1 * np.sign(row)], color="black", lw=0.8)
            axes.text(place, level + row, text, ha="center", va="bottom" if row < 0 else "top", fontsize=7)


def nomogram(predictors: Sequence[Axis], intercept: float, positive: str) -> Figure:
    scaled, chances = nomogram_scales(predictors, intercept)
    most = sum(max(axis.marks.values()) for axis in scaled)
    # Beyond these totals, the probability no longer changes.
    first, last = (chances.marks.get(end, default) for end, default in (("0.01", 0), ("0.99", most)))
    totals = _round_values(first, last, 10)
    totals = totals[totals >= 0]

    def across(total: float) -> float:
        return 100 * (total - totals[0]) / (totals[-1] - totals[0])

    rulers = [
        Axis("Points", {str(points): points for points in range(0, 101, 10)}),
        *scaled,
        Axis("Total points", {f"{total:g}": across(total) for total in totals}),
        Axis(f"Probability: {positive}", {text: across(total) for text, total in chances.marks.items()}),
    ]
    figure, (axes,) = panels(1, 0.2 + 0.42 * len(rulers))
    for level, ruler in enumerate(rulers):
        _ruler(axes, level, ruler.marks)
    names = (fill(axis.name.replace("_", "_\t"), 36, tabsize=1).replace("_ ", "_") for axis in rulers)
    axes.set_yticks(range(len(rulers)), list(names), fontsize=7)
    axes.set(xlim=(-9, 104), ylim=(len(rulers) - 0.5, -0.6), xticks=[])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure


def saliency(cases: Sequence[Mapping[Any, Any]]) -> Figure:
    """Each case has a `title`, a square `image` and its `attribution`. The right ones come first, above the `wrong`."""
    blocks = [some for wrong in (False, True) if (some := [case for case in cases if case["wrong"] == wrong])]
    figure, _ = panels(1, 0.45 + 3.3 * len(blocks))
    figure.clear()
    grid = figure.add_gridspec(2 * len(blocks), 4)
    for row, block in enumerate(blocks):
        for column, case in enumerate(block):
            grey, pull = (np.reshape(case[key], (math.isqrt(len(case[key])), -1)) for key in ("image", "attribution"))
            above, below = (figure.add_subplot(grid[2 * row + level, column], xticks=[], yticks=[]) for level in (0, 1))
            for axes in (above, below):
                axes.imshow(grey, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
                axes.spines[:].set_visible(False)
            above.set_title(case["title"], loc="center", fontsize=7)
            smooth = gaussian_filter(pull, BLUR * len(pull))
            scaled = smooth / (np.abs(smooth).max() or 1)
            below.imshow(scaled, cmap=PULL, vmin=-1, vmax=1, alpha=np.abs(scaled) ** 0.5, interpolation="nearest")
            if not column:
                above.set_ylabel("Wrong" if case["wrong"] else "Right", fontweight="bold")
                below.set_ylabel("Attribution")
    bar = figure.colorbar(
        ScalarMappable(Normalize(-1, 1), PULL), ax=figure.axes, location="bottom", shrink=0.4, aspect=30, pad=0.02
    )
    bar.set_ticks([-1, 0, 1], labels=["Lowers the score", "0", "Raises the score"])
    return figure
