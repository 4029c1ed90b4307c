"""The figures of a test: ROC curves, confusion matrix, calibration, decision curves and subgroups."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from nodulelab.evaluation.intervals import wilson
from nodulelab.evaluation.ranks import is_positive
from nodulelab.evaluation.settings import ACQUISITION, SIZE
from nodulelab.reporting.canvas import COLOURS, GREY, PALE, panels
from nodulelab.reporting.phrases import capital, mean_count

BASELINE_STYLES = {SIZE: {"color": "black", "ls": "--", "lw": 1}, ACQUISITION: {"color": GREY, "ls": "-.", "lw": 1}}
# Dashes tell the curves apart in black and white too.
DASHES = ["-", (0, (5, 1)), (0, (3, 1, 1, 1)), (0, (1.5, 1)), (0, (7, 2)), (0, (5, 1, 1, 1, 1, 1))]
NODULES_PER_BIN = 20
Style = Mapping[str, Any]
Curve = tuple[np.ndarray, np.ndarray]


def styles(names: Sequence[str]) -> dict[str, Style]:
    """The first stands out."""
    own = ({"color": colour, "ls": dashes} for colour, dashes in cycle(zip(COLOURS, DASHES, strict=True)))
    found: dict[str, Style] = {name: BASELINE_STYLES.get(name) or next(own) for name in names}
    return found | {names[0]: {**found[names[0]], "lw": 1.7, "zorder": 3}}


def _legend(axes: Any, lines: Mapping[Any, str], letters: int, **place: Any) -> None:
    """Given one by one, since matplotlib would hide a label that begins with an underscore."""
    axes.legend(list(lines), [fill(label, letters) for label in lines.values()], handlelength=2.6, **place)


def _confusion(axes: Any, counts: np.ndarray, classes: Sequence[str]) -> None:
    shares, two = counts / np.maximum(counts.sum(1, keepdims=True), 1e-9), len(classes) == 2
    places = np.arange(len(classes))
    axes.pcolormesh(places, places, shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white")
    for (row, column), share in np.ndenumerate(shares):
        text = f"{mean_count(float(counts[row, column]))}\n({share:.0%})"
        colour = "white" if share > 0.6 else "black"
        axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=9 if two else 7)
    names = [fill(capital(name), 16 if two else 6, break_long_words=two) for name in classes]
    axes.set_xticks(places, names)
    axes.set_yticks(places, names, rotation=90 * two, va="center", ma="center")
    axes.set(xlabel="Predicted", ylabel="Reference standard", ylim=(len(classes) - 0.5, -0.5))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def roc(
    curves: Sequence[tuple[Curve, str, Style]],
    others: Sequence[Curve],
    counts: np.ndarray,
    classes: Sequence[str],
    title: str,
) -> Figure:
    """`curves` have their label and style. The `others` are drawn in grey behind them."""
    figure, (left, right) = panels(2, 3.55 + 0.14 * -(-len(curves) // 2))
    for curve in others:
        left.plot(*curve, color=PALE, lw=0.7, zorder=0)
    lines = {left.plot(*curve, **style)[0]: label for curve, label, style in curves}
    left.plot([0, 1], [0, 1], ":", color=GREY, lw=0.7)
    left.set(xlabel="1 \u2212 specificity", ylabel="Sensitivity", xlim=(-0.01, 1), ylim=(0, 1.01))
    _legend(figure, lines, 58, loc="outside lower left", ncols=2, title=title, alignment="left")
    _confusion(right, counts, classes)
    for axes, letter in ((left, "A"), (right, "B")):
        axes.set_title(letter, fontweight="bold", fontsize=10)
    return figure


def _observed(rows: pd.DataFrame) -> pd.DataFrame:
    """In groups of equal size: the mean score, and the share of positives with Wilson's interval."""
    nodules, points = rows["nodule_id"].nunique(), []
    groups = np.clip(nodules // NODULES_PER_BIN, 3, 10)
    for places in np.array_split(np.argsort(rows["score"].to_numpy(), kind="stable"), min(groups, len(rows))):
        share, count = is_positive(rows)[places].mean(), max(1, len(places) * nodules / len(rows))
        points.append([rows["score"].iloc[places].mean(), share, *wilson(share, count, 1.96)])
    return pd.DataFrame(points, columns=["score", "share", "low", "high"])


def calibration(
    rows: pd.DataFrame, line: str, benefits: Sequence[tuple[pd.DataFrame, str, Style]], positive: str
) -> Figure:
    """`rows` are the leading model's predictions, and `line` states their slope and intercept."""
    figure, (left, right) = panels(2, 3.4)
    points = _observed(rows)
    left.plot([0, 1], [0, 1], ":", color=GREY, lw=0.7)
    left.vlines(points["score"], points["low"], points["high"], color=COLOURS[0], lw=0.8)
    left.plot(points["score"], points["share"], "o-", color=COLOURS[0], ms=3.5, clip_on=False)
    counts, edges = np.histogram(rows["score"], 40, (0, 1))
    left.stairs(0.08 * counts / counts.max() - 0.1, edges, baseline=-0.1, fill=True, color=GREY, lw=0)
    left.set_title(line, loc="center", fontsize=7)
    left.set(xlabel="Predicted probability", xlim=(0, 1), ylim=(-0.1, 1), yticks=np.linspace(0, 1, 6))
    left.set_ylabel(fill(f"Observed share: {positive}", 50))

    lines = {right.plot(each["threshold"], each["net_benefit"], **style)[0]: label for each, label, style in benefits}
    first, share = benefits[0][0], max(is_positive(rows).mean(), 0.01)
    lines[right.plot(first["threshold"], first["net_benefit_of_all"], color=GREY, ls=":")[0]] = "act on all"
    lines[right.axhline(0, color=GREY, lw=0.8)] = "act on none"
    right.set(xlabel="Threshold probability", ylabel="Net benefit", xlim=(0, 1), ylim=(-0.15 * share, 1.45 * share))
    _legend(right, lines, 36, loc="upper right")
    for axes, letter in ((left, "A"), (right, "B")):
        axes.set_title(letter, fontweight="bold", fontsize=10)
    return figure


def forest(labels: Sequence[str], series: Sequence[tuple[pd.DataFrame, str, Style]], overall: float) -> Figure:
    """Each series has a `value`, `low` and `high` for each label."""
    figure, (axes,) = panels(1, 0.8 + (0.1 + 0.08 * len(series)) * len(labels))
    rows, lines = np.arange(len(labels)), {}
    for place, ((areas, label, style), marker) in enumerate(zip(series, cycle("osD"))):
        heights = rows + 0.25 * (place - (len(series) - 1) / 2)
        axes.hlines(heights, areas["low"], areas["high"], color=style["color"], lw=0.9)
        lines[axes.plot(areas["value"], heights, marker, color=style["color"], ms=3.5, clip_on=False)[0]] = label
    axes.axvline(overall, color=GREY, ls=":", lw=0.8)
    axes.set_yticks(rows, [fill(label, 55) for label in labels])
    axes.set(xlabel="AUC (95% CI)", ylim=(len(labels) - 0.5, -0.5), xlim=(max(0, min(0.5, axes.get_xlim()[0])), 1))
    figure.legend(list(lines), list(lines.values()), loc="outside lower right", ncols=3)
    return figure
