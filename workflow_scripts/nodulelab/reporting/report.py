"""Assembles a study's report: one page, with its figures and tables also as files."""

import json
from pathlib import Path
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from nodulelab.evaluation.settings import BASELINES, SIZE
from nodulelab.reporting import figures, wording
from nodulelab.reporting.cases import case_names, without_ids
from nodulelab.reporting.methods import methods
from nodulelab.reporting.pages import data_uri, render
from nodulelab.reporting.pictures import pictures
from nodulelab.reporting.quality import flow
from nodulelab.reporting.results import Results
from nodulelab.reporting.spreadsheets import write_csv
from nodulelab.runtime.job import log
from nodulelab.storage.ownership import SharedFolder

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
PUBLISHED = ("figures", "tables")
ERRORS_PER_CLASS = 6
SHOWN_FEATURES = 20


def _figures(results: Results) -> dict[str, Figure]:
    tables, areas = results.tables, results.areas()
    validation = {name: model["validation_auc"] for name, model in results.choices["models"].items()}
    variants = [name for name in areas.index if "-" in name]
    baselines = [name for name in areas.index if name in BASELINES]
    ranked = sorted(areas.index.difference([*variants, *baselines]), key=lambda name: -validation[name])
    drawn: dict[str, Figure | None] = {}
    if results.study.labels.classes == 2:
        reference = [name for name in ranked if name == results.study.reference]
        networks = [name for name in ranked if name in results.study.networks]
        shown = list(dict.fromkeys([results.model, *reference, *networks[:3], *ranked]))
        scaled = [name for name in shown if name not in results.study.evaluation.unscaled]
        predictions = tables["predictions"]
        pooled = predictions.assign(fold=predictions["fold"].mask(predictions["model"].isin(results.study.scores), 0))
        drawn["roc"] = figures.roc(pooled, list(dict.fromkeys(shown[:6] + baselines)), areas["value"].to_dict())
        drawn["calibration"] = figures.calibration(
            tables["predictions"], list(dict.fromkeys(scaled[:3] + baselines[:1]))
        )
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
    captions = pd.Series(
        [f"class {row.label}, scored {row.score:.3f}" for row in worst.itertuples()], worst.index, dtype=str
    )
    return pictures(captions, results.tables["locations"])


def _most_kept(kept: pd.DataFrame) -> dict[Any, Any]:
    models = kept[kept["kept"] > 0].groupby("model", sort=False) if len(kept) else []
    return {model: rows.head(SHOWN_FEATURES).to_dict("records") for model, rows in models}


def _by_model(metrics: pd.DataFrame) -> dict[Any, Any]:
    return {model: rows.set_index("metric").to_dict("index") for model, rows in metrics.groupby("model", sort=False)}


def _subgroups(results: Results, models: list[str]) -> list[dict[str, Any]]:
    table = results.tables["subgroups"]
    table = table[(table["metric"] == "auc") & table["model"].isin(models)]
    return [
        rows.iloc[0].to_dict() | {"models": rows.set_index("model").to_dict("index")}
        for _, rows in table.groupby(["breakdown", "group"], sort=False)
    ]


def _write_tables(results: Results, steps: pd.DataFrame, folder: Path) -> None:
    marks = {"protocol": "leaking"} if results.study.split.leaks else {}
    marks |= {"data": "simulated"} if results.cohort["simulated"] else {}
    for name, table in {**results.tables, "flow": steps}.items():
        if name not in PRIVATE_TABLES and len(table):
            by_cohort = table.groupby("cohort", sort=False) if "cohort" in table else [(results.study.cohort, table)]
            numbered = pd.concat([without_ids(rows, results.cases[str(cohort)]) for cohort, rows in by_cohort])
            write_csv(numbered.assign(**marks), folder / f"{name}.csv")


def write_report(results: Results) -> None:
    """The page, its figures and its tables name no patient. `cases.csv` is the key to their numbers."""
    tables, study, files, stamp = results.tables, results.study, results.files, wording.stamp(results)
    steps = flow(tables["nodules"], tables["excluded"], tables["selection"])
    for name in PUBLISHED:
        files.staged(name).mkdir(parents=True, exist_ok=True)
    _write_tables(results, steps, files.staged("tables"))
    with mpl.rc_context(figures.STYLE):
        svgs = {name: figures.as_svg(figure, stamp) for name, figure in _figures(results).items()}
    for name, svg in svgs.items():
        (files.staged("figures") / f"{name}.svg").write_bytes(svg)

    taken = set(results.taken["nodule_id"])
    cut_off = {crop: len(ids & taken) for crop, ids in results.truncated.items()}
    compared = [
        name for name in dict.fromkeys([results.model, study.reference, SIZE]) if name in results.choices["models"]
    ]
    externals = {
        cohort: {
            "metrics": _by_model(results.table("metrics", cohort)),
            "comparisons": results.comparisons(cohort).to_dict("records"),
        }
        for cohort in study.external
    }
    several_each = tables["predictions"]["nodule_id"].nunique() > tables["predictions"]["patient_id"].nunique()
    html = render(
        "report.html",
        name=study.name,
        stamp=stamp,
        warnings=list(wording.warnings(results)),
        finding=list(wording.finding(results)),
        flow=steps.to_dict("records"),
        notes=results.cohort["notes"]
        + [f"{n:,} nodules reach past the crop {crop}." for crop, n in cut_off.items() if n],
        put_forward=results.model,
        choices=results.choices,
        metrics=_by_model(tables["metrics"]),
        metric_names={m: METRIC_NAMES[m].format(study.positive_share) for m in tables["metrics"]["metric"].unique()},
        unscored=[f"{name} is not scored: {reason}." for name, reason in results.choices["unscored"].items()],
        comparisons=results.comparisons().to_dict("records"),
        externals=externals,
        kept=_most_kept(tables["kept"]),
        patient_metrics=_by_model(tables["patient_metrics"]) if several_each else {},
        subgroups=_subgroups(results, compared),
        subgroup_models=compared,
        figures={name: data_uri(svg, "image/svg+xml") for name, svg in svgs.items()},
        errors=_errors(results),
        names=case_names(results.cases[study.cohort]),
        methods=methods(results),
        settings=json.dumps(
            {key: value for key, value in study.dump().items() if key not in ("preset", "keep")},
            indent=2,
            ensure_ascii=False,
        ),
    )
    files.report.write_text(html, encoding="utf-8")
    write_csv(pd.concat([key.assign(cohort=name) for name, key in results.cases.items()]), files.cases)
    for name in PUBLISHED:
        for path in SharedFolder(files.folder / name).publish(files.staged(name)):
            log.warning("A file of yours was in the way, and is now %s.", path)
    files.headline.write_text("\n".join([*wording.warnings(results), *wording.finding(results)]) + "\n", "utf-8")
