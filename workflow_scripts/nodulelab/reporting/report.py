"""Assembles a study's report: one page, with its figures and tables also as files."""

import json
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from nodulelab.reporting import figures, wording
from nodulelab.reporting.pages import data_uri, render
from nodulelab.reporting.pictures import pictures
from nodulelab.reporting.quality import flow
from nodulelab.reporting.results import Results
from nodulelab.reporting.spreadsheets import write_csv

METRIC_NAMES = {
    "auc": "AUC",
    "average_precision": "Average precision",
    "accuracy": "Accuracy",
    "weighted_accuracy": "Accuracy at {:.0%} positives",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "brier": "Brier",
}
PRIVATE_TABLES = ("nodules", "excluded", "locations")
ERRORS_PER_CLASS = 6


def _figures(results: Results) -> dict[str, Figure]:
    tables, areas = results.tables, results.areas()
    validation = {name: model["validation_auc"] for name, model in results.choices["models"].items()}
    variants = [name for name in areas.index if "-" in name]
    ranked = sorted(areas.index.difference([*variants, "size"]), key=lambda name: -validation[name])
    drawn: dict[str, Figure | None] = {}
    if results.settings["labels"]["classes"] == 2:
        size = [name for name in areas.index if name == "size"]
        networks = [name for name in ranked if name in results.settings["networks"]]
        shown = list(dict.fromkeys([results.model, *networks[:3], *ranked]))
        drawn["roc"] = figures.roc(
            tables["predictions"], list(dict.fromkeys(shown[:6] + size)), areas["value"].to_dict()
        )
        drawn["calibration"] = figures.calibration(tables["predictions"], list(dict.fromkeys(shown[:3] + size)))
    if len(variants) > 1:
        drawn["sweeps"] = figures.sweeps(areas.loc[variants], validation)
    for name, table, draw in (
        ("validation_curves", "searches", figures.validation_curves),
        ("training", "histories", figures.training),
        ("tsne", "tsne", figures.tsne),
        ("importance", "importance", figures.importance),
    ):
        if len(tables[table]):
            drawn[name] = draw(tables[table])
    return {name: figure for name, figure in drawn.items() if figure is not None}


def _errors(results: Results) -> list[dict[str, str]]:
    rows = results.tables["predictions"]
    rows = rows[rows["model"] == results.model]
    positive = rows["label"] >= (4 if "score_1" in rows else 1)
    wrong = rows.assign(miss=(rows["score"] - positive).abs(), positive=positive)[rows["predicted"] != rows["label"]]
    worst = (
        wrong.sort_values("miss", ascending=False)
        .drop_duplicates("nodule_id")
        .groupby("positive")
        .head(ERRORS_PER_CLASS)
    )
    worst = worst.sort_values("positive", kind="stable").set_index("nodule_id")
    captions = pd.Series([f"class {row.label}, scored {row.score:.3f}" for row in worst.itertuples()], worst.index)
    return pictures(captions, results.tables["locations"]) if len(worst) else []


def _by_model(metrics: pd.DataFrame) -> dict[Any, Any]:
    return {model: rows.set_index("metric").to_dict("index") for model, rows in metrics.groupby("model", sort=False)}


def _subgroups(results: Results, models: list[str]) -> list[dict[str, Any]]:
    table = results.tables["subgroups"]
    table = table[(table["metric"] == "auc") & table["model"].isin(models)]
    return [
        rows.iloc[0].to_dict() | {"models": rows.set_index("model").to_dict("index")}
        for _, rows in table.groupby(["breakdown", "group"], sort=False)
    ]


def write_report(results: Results, page: Path, figure_folder: Path, table_folder: Path) -> None:
    tables, settings, stamp = results.tables, results.settings, wording.stamp(results)
    steps = flow(tables["nodules"], tables["excluded"], tables["selection"])
    for folder in (figure_folder, table_folder):
        folder.mkdir(parents=True, exist_ok=True)
    for name, table in {**tables, "flow": steps}.items():
        if name not in PRIVATE_TABLES and len(table):
            marks = {"protocol": "leaking"} if settings["split"]["protocol"] == "leaking" else {}
            marks |= {"data": "simulated"} if results.cohort["simulated"] else {}
            write_csv(table.assign(**marks), table_folder / f"{name}.csv")
    svgs = {name: figures.as_svg(figure, stamp) for name, figure in _figures(results).items()}
    for name, svg in svgs.items():
        (figure_folder / f"{name}.svg").write_bytes(svg)

    taken = set(results.taken["nodule_id"])
    cut_off = {crop: len(ids & taken) for crop, ids in results.truncated.items()}
    compared = [name for name in dict.fromkeys([results.model, "size"]) if name in results.choices["models"]]
    external = settings["external"] and {
        "name": settings["external"],
        "metrics": _by_model(tables["external_metrics"]),
        "comparisons": results.comparisons("external_").to_dict("records"),
    }
    html = render(
        "report.html",
        name=settings["name"],
        stamp=stamp,
        warnings=list(wording.warnings(results)),
        finding=list(wording.finding(results)),
        flow=steps.to_dict("records"),
        notes=results.cohort["notes"]
        + [f"{n:,} nodules reach past the crop {crop}." for crop, n in cut_off.items() if n],
        put_forward=results.model,
        choices=results.choices,
        metrics=_by_model(tables["metrics"]),
        metric_names={
            m: METRIC_NAMES[m].format(settings["positive_share"]) for m in tables["metrics"]["metric"].unique()
        },
        unscored=[f"{name} is not scored: {reason}." for name, reason in results.choices["unscored"].items()],
        comparisons=results.comparisons().to_dict("records"),
        external=external,
        subgroups=_subgroups(results, compared),
        subgroup_models=compared,
        figures={name: data_uri(svg, "image/svg+xml") for name, svg in svgs.items()},
        errors=_errors(results),
        methods=wording.methods(results),
        settings=json.dumps(settings, indent=2, ensure_ascii=False),
    )
    page.write_text(html, encoding="utf-8")
