"""The report's figures."""

import io
import json
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nodulelab.evaluation.ranks import roc_curve
from nodulelab.evaluation.settings import ACQUISITION, SIZE

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]
GREY = "#8a929e"
BASELINE_STYLES = {SIZE: {"color": "black", "ls": "--"}, ACQUISITION: {"color": "black", "ls": ":"}}

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,
    "svg.hashsalt": "nodulelab",
}


def as_svg(figure: Figure, stamp: str) -> bytes:
    if stamp:
        figure.suptitle(stamp, color="#a84800", fontsize=9, fontweight="bold")
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None})
    return file.getvalue()


def _panels(count: int, width: float = 2.7, height: float = 2.2, across: int = 4) -> tuple[Figure, list[Any]]:
    across = min(count, across)
    down = -(-count // across)
    figure = Figure((max(width * across, 4.5), height * down + 0.2), layout="constrained")
    return figure, [figure.add_subplot(down, across, index + 1) for index in range(count)]


def _styles(models: Sequence[str]) -> dict[str, dict[str, Any]]:
    colours = cycle(COLOURS)
    return {name: BASELINE_STYLES.get(name) or {"color": next(colours)} for name in models}


def roc(predictions: pd.DataFrame, shown: Sequence[str], areas: Mapping[str, float]) -> Figure:
    """The models that are not `shown` are drawn in grey behind them."""
    figure, (axes,) = _panels(1, 5.6, 4.6)
    styles = _styles(shown)
    for model in [*shown, *(name for name in areas if name not in shown)]:
        background = {"color": "#d0d5dc", "lw": 0.8, "zorder": 0}
        style = styles[model] | {"label": f"{model} ({areas[model]:.3f})"} if model in styles else background
        axes.plot(*roc_curve(predictions[predictions["model"] == model]), **style)
    axes.plot([0, 1], [0, 1], ":", color=GREY, lw=0.8)
    axes.set(xlabel="1 \u2212 specificity", ylabel="Sensitivity", xlim=(-0.01, 1), ylim=(0, 1.01))
    axes.legend(loc="lower right", title="Model (AUC)")
    return figure


def calibration(predictions: pd.DataFrame, shown: Sequence[str]) -> Figure:
    figure, (left, right) = _panels(2, 4.6, 3.6)
    thresholds = np.linspace(0.01, 0.9, 90)
    odds = thresholds / (1 - thresholds)
    for model, style in _styles(shown).items():
        rows = predictions[predictions["model"] == model]
        bins = pd.qcut(rows["score"].rank(method="first"), max(2, min(10, len(rows) // 20)))
        means = rows.groupby(bins, observed=True)[["score", "label"]].mean()
        left.plot(means["score"], means["label"], marker="o", ms=3, label=model, **style)
        acted, positive = rows["score"].to_numpy()[:, None] >= thresholds, rows[["label"]].to_numpy() == 1
        right.plot(thresholds, (acted & positive).mean(0) - (acted & ~positive).mean(0) * odds, **style)
    share = positive.mean()
    right.plot(thresholds, share - (1 - share) * odds, ":", color=GREY, label="act on all")
    right.axhline(0, color=GREY, lw=0.8, label="act on none")
    right.set(xlabel="Threshold", ylabel="Net benefit", ylim=(-0.1 * share, 1.05 * share), title="Decision curve")
    left.plot([0, 1], [0, 1], ":", color=GREY)
    left.set(xlabel="Mean score", ylabel="Share of positives", title="Calibration")
    left.legend()
    right.legend()
    return figure


def sweeps(areas: pd.DataFrame, validation: Mapping[str, float]) -> Figure:
    """`areas` is indexed by model."""
    figure, (axes,) = _panels(1, 8.5, 0.9 + 0.22 * len(areas))
    rows = np.arange(len(areas))
    axes.hlines(rows, areas["low"], areas["high"], color=COLOURS[0])
    axes.plot(areas["value"], rows, "o", color=COLOURS[0], ms=4)
    axes.plot([validation[name] for name in areas.index], rows, "x", color=COLOURS[1], ms=5)
    axes.set_yticks(rows, areas.index)
    axes.set(xlabel="AUC", ylim=(len(areas) - 0.5, -0.5))
    return figure


def _sortable(value: Any) -> tuple[float, str]:
    """A user's classifier may search words and lists, which follow the numbers."""
    return (value, f"{value:g}") if isinstance(value, int | float) else (np.inf, str(value))


def validation_curves(searches: pd.DataFrame) -> Figure | None:
    curves = []
    for model, rows in searches.groupby("model", sort=False):
        means = rows.groupby("settings")[["train_auc", "validation_auc"]].mean()
        settings = ({key: _sortable(value) for key, value in json.loads(text).items()} for text in means.index)
        grid = pd.DataFrame(settings, means.index)
        if len(grid) > 1:
            along = grid.nunique().idxmax()
            others = grid.drop(columns=along)
            best = others.loc[means["validation_auc"].idxmax()].tolist()
            line = [row == best for row in others.to_numpy().tolist()]
            curves.append((model, along, means[line].assign(value=grid[along][line]).sort_values("value")))
    if not curves:
        return None
    figure, panels = _panels(len(curves))
    for axes, (model, along, means) in zip(panels, curves, strict=True):
        axes.plot(means["validation_auc"].to_numpy(), "o-", color=COLOURS[0], ms=3)
        axes.plot(means["train_auc"].to_numpy(), "--", color=GREY)
        axes.set_xticks(range(len(means)), [text for _, text in means["value"]], fontsize=7.5)
        axes.set(title=model, xlabel=along, ylabel="AUC")
    return figure


def training(histories: pd.DataFrame) -> Figure:
    figure, panels = _panels(histories["network"].nunique())
    for axes, (network, rows) in zip(panels, histories.groupby("network", sort=False), strict=True):
        for _, fold in rows.groupby(["repeat", "fold"]):
            axes.plot(fold["epoch"], fold["train_loss"], ".-", color=GREY, lw=0.8, ms=2)
            axes.plot(fold["epoch"], fold["validation_loss"], ".-", color=COLOURS[0], lw=0.8, ms=2)
        axes.set(title=str(network).replace("-", "\n"), xlabel="Epoch", ylabel="Loss")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure


def tsne(points: pd.DataFrame) -> Figure:
    count = points["network"].nunique()
    figure = Figure((3.5 * max(count, 2), 6.6 if count > 1 else 3.6), layout="constrained")
    down, across = (2, count) if count > 1 else (1, 2)
    colours = COLOURS if points["label"].nunique() == 2 else mpl.colormaps["viridis"](np.linspace(0, 0.95, 5))
    for index, (network, rows) in enumerate(points.groupby("network", sort=False), start=1):
        flat, solid = (
            figure.add_subplot(down, across, index),
            figure.add_subplot(down, across, count + index, projection="3d"),
        )
        for colour, (label, some) in zip(colours, rows.groupby("label"), strict=False):
            flat.plot(some["x"], some["y"], ".", color=colour, ms=4, label=f"class {label}")
            solid.plot(some["x3"], some["y3"], some["z3"], ".", color=colour, ms=3)
        flat.set(title=network, xticks=[], yticks=[])
        solid.set(xticklabels=[], yticklabels=[], zticklabels=[])
    figure.legend(*flat.get_legend_handles_labels(), loc="outside lower center", ncols=5, markerscale=2)
    return figure


def importance(losses: pd.DataFrame) -> Figure:
    means = (losses.groupby("features")["auc_lost"].sum() / losses["fold"].nunique()).sort_values().tail(20)
    figure, (axes,) = _panels(1, 6.5, 1 + 0.2 * len(means))
    axes.barh(means.index, means, color=COLOURS[0])
    axes.set(xlabel="AUC lost", title=losses["model"].iloc[0])
    return figure
