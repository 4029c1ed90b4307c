"""The figures of how the models were fitted: sweeps, searches, training and embeddings."""

import json
from collections.abc import Mapping
from textwrap import fill
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nodulelab.reporting.canvas import COLOURS, GREY, ONE_COLUMN_IN, TWO_COLUMNS_IN, panels
from nodulelab.reporting.descriptions import value_text

# A model, the setting that varies, and the mean AUCs along it.
SearchCurve = tuple[str, str, pd.DataFrame]


def _small_panels(count: int) -> tuple[Figure, list[Any]]:
    return panels(count, 2, 3 if count < 10 else 4, ONE_COLUMN_IN if count == 1 else TWO_COLUMNS_IN)


def sweeps(areas: pd.DataFrame, validation: Mapping[str, float]) -> Figure:
    """`areas` is indexed by model."""
    figure, (axes,) = panels(1, 0.7 + 0.18 * len(areas))
    rows = np.arange(len(areas))
    axes.hlines(rows, areas["low"], areas["high"], color=COLOURS[0])
    axes.plot(areas["value"], rows, "o", color=COLOURS[0], ms=4)
    axes.plot([validation[name] for name in areas.index], rows, "x", color=COLOURS[1], ms=5)
    axes.set_yticks(rows, areas.index)
    axes.set(xlabel="AUC", ylim=(len(areas) - 0.5, -0.5))
    return figure


def _sortable(value: Any) -> tuple[float, str]:
    """A user's classifier may search words and lists, which follow the numbers."""
    return (value, f"{value:g}") if isinstance(value, int | float) else (np.inf, value_text(value))


def search_curves(searches: pd.DataFrame) -> list[SearchCurve]:
    """Along each model's most varied setting, with the others at their best."""
    curves = []
    for model, rows in searches.groupby("model", sort=False) if len(searches) else ():
        means = rows.groupby("settings")[["train_auc", "validation_auc"]].mean()
        settings = ({key: _sortable(value) for key, value in json.loads(text).items()} for text in means.index)
        grid = pd.DataFrame(settings, means.index)
        if len(grid) > 1:
            along = grid.nunique().idxmax()
            others = grid.drop(columns=along)
            best = others.loc[means["validation_auc"].idxmax()].tolist()
            line = [row == best for row in others.to_numpy().tolist()]
            curves.append((str(model), str(along), means[line].assign(value=grid[along][line]).sort_values("value")))
    return curves


def validation_curves(curves: list[SearchCurve]) -> Figure:
    figure, plots = _small_panels(len(curves))
    for axes, (model, along, means) in zip(plots, curves, strict=True):
        axes.plot(means["validation_auc"].to_numpy(), "o-", color=COLOURS[0], ms=3)
        axes.plot(means["train_auc"].to_numpy(), "--", color=GREY)
        axes.set_xticks(range(len(means)), [text for _, text in means["value"]], fontsize=7)
        axes.set(title=fill(model, 30), xlabel=along, ylabel="AUC")
    return figure


def training(histories: pd.DataFrame) -> Figure:
    figure, plots = _small_panels(histories["network"].nunique())
    for axes, (network, rows) in zip(plots, histories.groupby("network", sort=False), strict=True):
        for _, fold in rows.groupby(["repeat", "fold"]):
            axes.plot(fold["epoch"], fold["train_loss"], ".--", color=GREY, lw=0.8, ms=2)
            axes.plot(fold["epoch"], fold["validation_loss"], ".-", color=COLOURS[0], lw=0.8, ms=2)
        axes.set(title=str(network).replace("-", "\n"), xlabel="Epoch", ylabel="Loss")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    return figure


def tsne(points: pd.DataFrame, classes: Mapping[int, str]) -> Figure:
    count = points["network"].nunique()
    figure = Figure((TWO_COLUMNS_IN, 0.3 + 2.7 * count), layout="constrained")
    colours = COLOURS if len(classes) == 2 else mpl.colormaps["viridis"](np.linspace(0, 0.95, 5))
    for index, (network, rows) in enumerate(points.groupby("network", sort=False)):
        flat = figure.add_subplot(count, 2, 2 * index + 1)
        solid = figure.add_subplot(count, 2, 2 * index + 2, projection="3d")
        for colour, marker, label in zip(colours, "o^sDv", classes, strict=False):
            some = rows[rows["label"] == label]
            flat.plot(some["x"], some["y"], marker, color=colour, ms=2.5)
            solid.plot(some["x3"], some["y3"], some["z3"], marker, color=colour, ms=2)
        flat.set(title=network, xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")
        solid.set(xticklabels=[], yticklabels=[], zticklabels=[])
    figure.legend(flat.lines, list(classes.values()), loc="outside lower center", ncols=5, markerscale=2)
    return figure
