"""The tables of one test set."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median_low
from typing import Any

import pandas as pd

from nodulelab.evaluation.decisions import COUNTS, RATES
from nodulelab.evaluation.delong import why_no_delong
from nodulelab.evaluation.evaluate import too_small
from nodulelab.evaluation.matching import CALIPER
from nodulelab.evaluation.settings import BASELINES, SIZE
from nodulelab.evaluation.subgroups import LABEL_RULE, LEAST_PER_CLASS, groups
from nodulelab.reporting.document import Table, printable
from nodulelab.reporting.pages import number
from nodulelab.reporting.phrases import UNDEFINED, capital, cell, mean_count, p_value, percent
from nodulelab.reporting.results import Results
from nodulelab.storage.files import read_json

METRIC_NAMES = {
    "auc": "AUC",
    "average_precision": "Average precision",
    "accuracy": "Accuracy",
    "weighted_accuracy": "Accuracy at {} prevalence",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "brier": "Brier score",
    "slope": "Calibration slope",
    "intercept": "Calibration intercept",
}
ABBREVIATIONS = {
    "AUC": "area under the receiver operating characteristic curve",
    "PPV": "positive predictive value",
    "NPV": "negative predictive value",
    "TP": "true positives",
    "FP": "false positives",
    "FN": "false negatives",
    "TN": "true negatives",
}
INTERVALS = "In brackets are 95% confidence intervals."


@dataclass(frozen=True)
class TestSet:
    """The study's own test, or that of an external `cohort`."""

    results: Results
    cohort: str | None = None

    def key(self, name: str) -> str:
        return f"external_{self.cohort}_{name}" if self.cohort else name

    def table(self, name: str) -> pd.DataFrame:
        return self.results.table(name, self.cohort)

    @property
    def where(self) -> str:
        """Ends a title."""
        if self.cohort:
            return f"in the external cohort “{self.results.words.cohort_name(self.cohort)}”"
        if self.table("predictions")["fold"].any():
            return "in cross-validation"
        return f"in the {self.results.repeats} test sets" if self.results.repeats > 1 else "in the test set"

    @cached_property
    def metrics(self) -> dict[str, dict[str, Any]]:
        """By model and metric, the leading model first and the baselines last."""
        found, lines = (self.results.estimates(name, self.cohort) for name in ("metrics", "calibration"))
        order = sorted(found, key=lambda name: (name != self.results.model, name in BASELINES))
        return {name: found[name] | lines.get(name, {}) for name in order}

    @property
    def leader(self) -> str:
        """An external cohort may lack what the leading model needs."""
        return next(iter(self.metrics))

    @property
    def compared(self) -> list[str]:
        wanted = dict.fromkeys([self.leader, self.results.study.reference, SIZE])
        return [name for name in wanted if name in self.metrics]

    @cached_property
    def rows(self) -> pd.DataFrame:
        return self.table("predictions").query("model == @self.leader")

    @property
    def too_small(self) -> str | None:
        return too_small(self.rows, self.results.words.classes)

    def name(self, model: str) -> str:
        return self.results.words.model(model)

    def made(
        self, key: str, title: str, header: list[str], rows: Sequence[Sequence[str]], note: str, **how: Any
    ) -> Table:
        used = [f"{short}, {long}" for short, long in ABBREVIATIONS.items() if any(short in text for text in header)]
        undefined = any(UNDEFINED in row for row in rows)
        notes = [note, "A value is undefined where the scores or the counts do not allow one." * undefined]
        notes.append(f"{'; '.join(used)}." * bool(used))
        return Table(self.key(key), f"{title} {self.where}", header, rows, " ".join(filter(None, notes)), **how)


def _by_model(
    test: TestSet, key: str, title: str, found: Mapping[str, Any], metrics: Sequence[str], note: str, main: bool = False
) -> Table:
    share = percent(test.results.study.positive_share)
    header = ["Model", *(METRIC_NAMES[metric].format(share) for metric in metrics)]
    digits = {metric: 2 if metric in ("slope", "intercept") else 3 for metric in metrics}
    rows = [
        [test.name(model), *(cell(found[model].get(metric), digits[metric]) for metric in metrics)]
        for model in test.metrics
    ]
    leading = 0 if test.leader == test.results.model else None
    return test.made(key, title, header, rows, f"{note} {INTERVALS}".strip(), main=main, leading=leading)


def performance_tables(test: TestSet) -> Iterator[Table]:
    if test.results.study.labels.classes != 2:
        note = (
            "The AUC is the mean of each class against the rest, and the Brier score the sum over the classes. "
            "Slope and intercept are of the probability of a 4 or 5."
        )
        metrics = ["auc", "accuracy", "brier", "slope", "intercept"]
        yield _by_model(test, "performance", "Performance", test.metrics, metrics, note, main=True)
        return
    note = "Each model decides by its own threshold, which was fixed before testing."
    note += f" Positive means “{test.results.words.positive}”."
    yield _by_model(test, "performance", "Performance", test.metrics, ["auc", *RATES], note, main=True)
    further = ["accuracy", "weighted_accuracy", "average_precision", "brier", "slope", "intercept"]
    note = "Perfect calibration has a slope of 1 and an intercept of 0."
    yield _by_model(test, "further_metrics", "Accuracy and calibration", test.metrics, further, note)


def patient_table(test: TestSet) -> Table:
    found = test.results.estimates("patient_metrics", test.cohort)
    note = "A patient is positive if any nodule is, and gets the highest score and decision among their nodules."
    return _by_model(test, "per_patient", "Performance per patient", found, ["auc", *RATES], note)


def _own_threshold(test: TestSet) -> float:
    results = test.results
    if test.cohort:
        return read_json(results.files.model(test.leader) / "model.json")["threshold"]
    return median_low(
        fit["calibration"]["threshold"] for fit in results.choices["models"][test.leader]["folds"].values()
    )


def operating_points(test: TestSet) -> dict[float | None, dict[Any, Any]]:
    """The leading model's metrics by the sensitivity that was asked for. None is its own threshold."""
    counts = test.table("confusion").query("model == @test.leader")["nodules"]
    own = {name: {"value": count} for name, count in zip(COUNTS, counts, strict=True)}
    asked = test.table("operating_points").query("model == @test.leader").groupby("target_sensitivity")
    return {None: test.metrics[test.leader] | own | {"threshold": {"value": _own_threshold(test)}}} | {
        float(target): rows.set_index("metric").to_dict("index") for target, rows in asked
    }


def operating_table(test: TestSet) -> Table:
    counts, results = ("tp", "fp", "fn", "tn"), test.results
    own = METRIC_NAMES["weighted_accuracy"].format(percent(results.study.positive_share))
    rows = [
        [
            f"Sensitivity of {percent(target)}" if target else own,
            number(point["threshold"]["value"]),
            *(mean_count(point[name]["value"]) for name in counts),
            *(cell(point[name]) for name in RATES),
        ]
        for target, point in operating_points(test).items()
    ]
    header = ["Threshold set for", "Threshold", *map(str.upper, counts), *map(METRIC_NAMES.__getitem__, RATES)]
    note = "Thresholds were set on held-out scores of non-test patients, so the test may miss their aim."
    if not test.cohort:
        note += " Each fold has its own, of which this is the median." * results.several_fits
        note += " Counts are means over the repeats." * (results.repeats > 1)
    title = f"Operating points of {results.words.the_model(test.leader)}"
    return test.made("operating_points", title, header, rows, f"{note} {INTERVALS}")


def comparison_table(test: TestSet, name: str = "comparisons") -> Table:
    found = test.results.comparisons(test.cohort, name)
    found = found.sort_values("model", key=lambda models: models != test.leader, kind="stable")
    delong = found["p_delong"].notna().any()
    rows = [
        [
            f"{test.name(row['model'])} \u2212 {test.name(row['reference'])}",
            number(row["difference"]),
            f"{number(row['low'])} to {number(row['high'])}",
            p_value(row["p_value"]),
            f"{number(row['low_corrected'])} to {number(row['high_corrected'])}",
            p_value(row["p_corrected"]),
            *[p_value(row["p_delong"]) if pd.notna(row["p_delong"]) else UNDEFINED] * int(delong),
        ]
        for row in found.to_dict("records")
    ]
    header = [
        "Comparison",
        "AUC difference",
        "95% CI",
        "p",
        "Corrected CI",
        "Corrected p",
        *["DeLong's p"] * int(delong),
    ]
    note = (
        "The leading model against the others, and each model against the baselines. The correction (max-T) allows for "
        "all pairs of a family, also those not shown. CI, confidence interval."
    )
    title = f"Paired differences in AUC{' per patient' * (name != 'comparisons')}"
    if delong:
        note += " DeLong's p is not corrected."
    elif name == "comparisons" and (reason := why_no_delong(test.table("predictions"))):
        note += f" DeLong's test does not apply, because {reason}."
    return test.made(name, title, header, rows, note)


def matched_table(test: TestSet) -> Table:
    found = test.table("size_matched").set_index("model").to_dict("index")
    rows = [[test.name(model), cell(each["auc"]), cell(found[model])] for model, each in test.metrics.items()]
    first = found[test.leader]
    note = (
        f"A pair is a positive and a negative nodule whose diameters differ by at most {percent(CALIPER)}; "
        f"{first['nodules']:,} nodules ({first['positives']:,} positive) had a match. The AUC of diameter alone "
        f"shows how much of a difference in size is left within the pairs. {INTERVALS}"
    )
    note += " In the pairs, a rating of 4 or 5 is positive." * (test.results.study.labels.classes != 2)
    header = ["Model", "AUC, all nodules", "AUC, size-matched pairs"]
    return test.made("size_matched", "Discrimination among nodules of the same size", header, rows, note, leading=0)


def subgroup_areas(test: TestSet) -> pd.DataFrame:
    """Every group with its counts, and the compared models' AUC where it has one. The study's own rule is no group."""
    results, areas = test.results, test.table("subgroups").query("metric == 'auc'")
    first_positive = 1 if results.study.labels.classes == 2 else 4
    nodules = results.nodules[test.cohort or results.study.cohort]
    own = test.rows.groupby("nodule_id")["label"].first()
    counts = [
        [breakdown, group, len(labels), int((labels >= first_positive).sum()), model]
        for breakdown, group, labels in groups(test.rows, nodules, results.study.evaluation.subgroups)
        if breakdown != LABEL_RULE or not (len(labels) == len(own) and labels.eq(own).all())
        for model in test.compared
    ]
    key = ["breakdown", "group", "model"]
    table = pd.DataFrame(counts, columns=["breakdown", "group", "nodules", "positives", "model"], dtype=object)
    return table.merge(areas[[*key, "value", "low", "high"]].astype(dict.fromkeys(key, object)), how="left", on=key)


def subgroup_table(test: TestSet, areas: pd.DataFrame) -> Table:
    rows = []
    for breakdown, own in areas.groupby("breakdown", sort=False):
        name = "Other label rules" if breakdown == LABEL_RULE else capital(test.results.breakdown(str(breakdown)))
        rows.append([name])
        for group, models in own.groupby("group", sort=False):
            found = models.to_dict("records")
            cells = [cell(each) if pd.notna(each["value"]) else "too few" for each in found]
            rows.append([f"\u2003{printable(group)}", f"{found[0]['nodules']:,}", f"{found[0]['positives']:,}", *cells])
    header = [
        "Group",
        "Nodules",
        capital(test.results.words.positive),
        *(f"AUC\n{test.name(m)}" for m in test.compared),
    ]
    note = (
        f"The same predictions throughout; nothing was trained again. An AUC takes {LEAST_PER_CLASS} nodules of each "
        f"class. A nodule without a value is in no group. {INTERVALS}"
    )
    return test.made("subgroups", "Subgroups", header, rows, note)
