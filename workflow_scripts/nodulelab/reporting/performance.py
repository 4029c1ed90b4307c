"""The Results' account of each test set, with its tables and figures."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby

import numpy as np
import pandas as pd

from nodulelab.evaluation.ranks import is_positive, pooled, roc_curve
from nodulelab.evaluation.settings import ACQUISITION, BASELINES, SIZE
from nodulelab.evaluation.subgroups import LABEL_RULE
from nodulelab.reporting import figures
from nodulelab.reporting import metric_tables as tables
from nodulelab.reporting.document import Block, Heading, Picture, printable, prose, see
from nodulelab.reporting.metric_tables import TestSet
from nodulelab.reporting.pages import number
from nodulelab.reporting.phrases import capital, cell, counted, estimate, listing, mean_count, p_equals, percent
from nodulelab.reporting.results import Results

MOST_CURVES = 4
CI = "95% CI"


def _shown(test: TestSet) -> list[str]:
    """The leading model, its reference, networks and the best of the others; then the baselines."""
    results = test.results
    scored, networks = results.choices["models"], results.study.networks
    swept = results.study.variants.keys() - networks.keys()
    others = [name for name in test.metrics if name not in swept and name not in BASELINES]
    others.sort(key=lambda name: (name not in test.compared, name not in networks, -scored[name]["validation_auc"]))
    first = list(dict.fromkeys([test.leader, *others]))[:MOST_CURVES]
    return list(dict.fromkeys([*first, *(name for name in BASELINES if name in test.metrics)]))


def _curves_by_model(test: TestSet) -> tuple[list[tuple[figures.Curve, str, figures.Style]], list[figures.Curve]]:
    rows, styles = pooled(test.table("predictions"), test.results.study.scores), figures.styles(_shown(test))
    curves = {str(model): roc_curve(own) for model, own in rows.groupby("model")}
    shown = [
        (curves.pop(model), f"{test.name(model)}: " + cell(test.metrics[model]["auc"]).replace("\n", " "), style)
        for model, style in styles.items()
    ]
    return shown, list(curves.values())


def _curves_by_class(test: TestSet) -> list[tuple[figures.Curve, str, figures.Style]]:
    rows, classes = test.rows, test.results.words.classes
    plain, styles = rows.drop(columns=[f"score_{label}" for label in classes]), figures.styles(list(classes.values()))
    curves = {
        name: roc_curve(plain.assign(label=(rows["label"] == label) * 1, score=rows[f"score_{label}"]))
        for label, name in classes.items()
        if (rows["label"] == label).any()
    }
    return [((x, y), f"{name}: {number(np.trapezoid(y, x))}", styles[name]) for name, (x, y) in curves.items()]


def _roc(test: TestSet) -> Picture:
    words, repeated = test.results.words, not test.cohort and test.results.repeats > 1
    classes, two = list(words.classes.values()), len(words.classes) == 2
    curves, others = _curves_by_model(test) if two else (_curves_by_class(test), [])
    counts = test.table("confusion").query("model == @test.leader")["nodules"].to_numpy().reshape(len(classes), -1)
    note = (
        f"(A) Receiver operating characteristic curves{'' if two else ' of each class against the rest'}"
        f"{', averaged over the repeats' * repeated}.{' Further models are pale grey.' * bool(others)} "
        f"(B) Decisions of {words.the_model(test.leader)}: nodules{', as the mean over the repeats' * repeated}, and "
        f"their share of each row. AUC, area under the curve{'; CI, confidence interval' * two}."
    )
    draw = partial(figures.roc, curves, others, counts, classes, "AUC (95% CI)" if two else "AUC")
    return Picture(test.key("roc"), f"Discrimination {test.where}", note, draw, main=True)


def _calibration(test: TestSet) -> Picture:
    own, curves, styles = test.metrics[test.leader], test.table("decision_curves"), figures.styles(_shown(test))
    scaled = [name for name in dict.fromkeys([*test.compared, *styles]) if name in set(curves["model"]) & set(styles)]
    benefits = [(curves[curves["model"] == name], test.name(name), styles[name]) for name in scaled[:3]]
    line = f"Slope {estimate(own['slope'], 2)}\nIntercept {estimate(own['intercept'], 2)}"
    note = (
        f"(A) Calibration of {test.results.words.the_model(test.leader)}, in groups of equal size, with 95% Wilson "
        "intervals that take nodules as independent. The dotted line is perfect calibration, and the histogram shows "
        "the scores. (B) Net benefit of acting on nodules from each threshold probability on, at this set's prevalence "
        f"of {is_positive(test.rows).mean():.0%}."
    )
    draw = partial(figures.calibration, test.rows, line, benefits, test.results.words.positive)
    return Picture(test.key("calibration"), f"Calibration and decision curves {test.where}", note, draw, main=True)


def _discrimination(test: TestSet) -> Iterator[str]:
    words, own, tested = test.results.words, test.metrics[test.leader], test.rows.drop_duplicates("nodule_id")
    if test.leader != test.results.model:
        yield f"{capital(words.the_model(test.results.model))} could not score this cohort."
    if reason := test.too_small:
        yield f"This test is too small for a conclusion: {reason}. Its figures are for the record only."
    yield (
        f"{capital(test.where)}, with {counted(len(tested), 'nodule')} of "
        f"{counted(tested['patient_id'].nunique(), 'patient')} ({words.class_counts(tested['label'])}), "
        f"{words.the_model(test.leader)} had an AUC of {estimate(own['auc'], interval=CI)}"
        f"{', which is not shown to be better than chance' * bool(own['auc']['low'] <= 0.5)} "
        f"({see(test.key('performance'), test.key('roc'))})."
    )
    if len(words.classes) > 2:
        yield f"Its accuracy over the five classes was {estimate(own['accuracy'])}."
        return
    for target, point in tables.operating_points(test).items():
        which = f"the threshold set for a sensitivity of {percent(target)}" if target else "its own threshold"
        rates = (
            f"a sensitivity of {estimate(point['sensitivity'])} and a specificity of {estimate(point['specificity'])}"
        )
        yield f"At {which}, it had {rates}."
        if not target:
            hits, misses, alarms, clear = (point[name]["value"] for name in ("tp", "fn", "fp", "tn"))
            yield (
                f"{'In the mean repeat, it' if test.rows['repeat'].any() else 'It'} found {mean_count(hits)} of "
                f"{mean_count(hits + misses)} positive nodules and called {mean_count(alarms)} of "
                f"{mean_count(alarms + clear)} negative ones positive; the positive predictive value was "
                f"{estimate(point['ppv'])}, and the negative predictive value {estimate(point['npv'])} "
                f"({see(test.key('operating_points'))})."
            )


def _useful_thresholds(curve: pd.DataFrame) -> list[float]:
    """The longest run at which the model beats both acting on all and acting on none."""
    better = curve["net_benefit"] > curve["net_benefit_of_all"].clip(lower=0) + 1e-12
    runs = groupby(zip(curve["threshold"], better, strict=True), key=lambda point: point[1])
    return max(([threshold for threshold, _ in run] for good, run in runs if good), key=len, default=[])


def _probabilities(test: TestSet) -> Iterator[str]:
    own, two = test.metrics[test.leader], len(test.results.words.classes) == 2
    useful = _useful_thresholds(test.table("decision_curves").query("model == @test.leader"))
    yield (
        f"The calibration slope was {estimate(own['slope'], 2, CI)}, the calibration intercept "
        f"{estimate(own['intercept'], 2)}, and the Brier score {estimate(own['brier'])} "
        f"({see(*[test.key('further_metrics')] * two, test.key('calibration'))})."
    )
    if test.too_small:
        return
    if own["slope"]["high"] < 1 or own["slope"]["low"] > 1:
        yield f"So its probabilities were too {'extreme' if own['slope']['high'] < 1 else 'moderate'}."
    if own["intercept"]["high"] < 0 or own["intercept"]["low"] > 0:
        yield f"On average, it {'over' if own['intercept']['high'] < 0 else 'under'}estimated the risk."
    yield (
        "Its estimated net benefit was above that of acting on all or on no nodules at thresholds from "
        f"{percent(useful[0])} to {percent(useful[-1])}."
        if len(useful) > 1
        else "Over no range of thresholds was its net benefit above that of acting on all or on no nodules."
    )


def _against(test: TestSet, other: str, name: str = "comparisons") -> str:
    """The one comparison that was named beforehand needs no correction."""
    found = test.results.comparisons(test.cohort, name).query("model == @test.leader and reference == @other")
    if found.empty or test.too_small:
        return ""
    row, corrected = found.iloc[0], other in BASELINES or other != test.results.study.reference
    low, high, p = row[["low_corrected", "high_corrected", "p_corrected"] if corrected else ["low", "high", "p_value"]]
    verdict = "not shown to differ from" if p >= 0.05 else "higher than" if row["difference"] > 0 else "lower than"
    area = test.results.estimates(name.replace("comparisons", "metrics"), test.cohort)[other]["auc"]
    delong = f"; DeLong's {p_equals(row['p_delong'])}" if pd.notna(row["p_delong"]) else ""
    return (
        f"Its AUC was {verdict} that of {test.results.words.the_model(other)}, {estimate(area)}: the difference was "
        f"{number(row['difference'])} ({'corrected ' * corrected}{CI} {number(low)} to {number(high)}; "
        f"{'corrected ' * corrected}{p_equals(p)}{delong})."
    )


def _comparisons(test: TestSet) -> Iterator[Block]:
    the_model, matched = test.results.words.the_model, test.table("size_matched").set_index("model")
    sentences, exhibits = [], []
    if len(test.results.comparisons(test.cohort)):
        exhibits.append(tables.comparison_table(test))
        sentences.append(f"{see(test.key('comparisons'))} compares {the_model(test.leader)} with the others.")
        sentences += [_against(test, other) for other in dict.fromkeys([*test.compared, *test.results.study.scores])]
    if ACQUISITION in test.metrics and test.metrics[ACQUISITION]["auc"]["low"] > 0.5:
        sentences.append(
            f"Acquisition alone predicted the class, with an AUC of {estimate(test.metrics[ACQUISITION]['auc'])}, so "
            "the model may have learned how the scans were made."
        )
    if test.leader in matched.index:
        exhibits.append(tables.matched_table(test))
        own, size = matched.loc[test.leader], matched["value"].get(SIZE, 0.5)
        beside = f", and diameter alone {number(size)}" * (SIZE in matched.index and test.leader != SIZE)
        shown = own["low"] > max(size, 0.5) and not test.too_small
        sentences.append(
            f"Among the {own['nodules']:,.0f} nodules that had a match for size, {the_model(test.leader)} had an AUC "
            f"of {estimate(own, interval=CI)}{beside}, so the model {'told' if shown else 'was not shown to tell'} "
            f"the classes apart at equal size ({see(test.key('size_matched'))})."
        )
    elif test.results.facts.sizes:
        sentences.append("Too few nodules had a match for size to test what the model adds to it.")
    if sentences:
        yield prose(*sentences)
        yield from exhibits


def _per_patient(test: TestSet) -> Iterator[Block]:
    own = test.results.estimates("patient_metrics", test.cohort)[test.leader]
    exhibits = [tables.patient_table(test)]
    if len(test.table("patient_comparisons")):
        exhibits.append(tables.comparison_table(test, "patient_comparisons"))
    yield prose(
        f"Per patient, {test.results.words.the_model(test.leader)} had an AUC of {estimate(own['auc'], interval=CI)} "
        f"({see(*(table.key for table in exhibits))}).",
        *(_against(test, other, "patient_comparisons") for other in test.compared[1:]),
    )
    yield from exhibits


def _subgroups(test: TestSet) -> Iterator[Block]:
    areas = tables.subgroup_areas(test)
    known = areas[areas["value"].notna() & (areas["breakdown"] != LABEL_RULE)]
    own, exhibits = known[known["model"] == test.leader], list[Block]()
    names = [f"{test.results.breakdown(row.breakdown)}: {printable(row.group)}" for row in own.itertuples()]
    if len(own) > 1 and not test.cohort:
        styles = figures.styles(_shown(test))
        series = [(known[known["model"] == name], test.name(name), styles[name]) for name in test.compared]
        labels = [f"{capital(name)} (n = {count:,})" for name, count in zip(names, own["nodules"], strict=True)]
        draw = partial(figures.forest, labels, series, test.metrics[test.leader]["auc"]["value"])
        note = "The dotted line is the leading model's AUC on all nodules. Groups that are too small are left out."
        exhibits.append(Picture("subgroup_areas", f"AUC in subgroups {test.where}", note, draw))
    if areas.empty:
        return
    where = see(test.key("subgroups"), *["subgroup_areas"] * len(exhibits))
    if len(own) > 1:
        ends = (own["value"].argmin(), own["value"].argmax())
        low, high = (f"{number(own['value'].iloc[end])} ({names[end]})" for end in ends)
        yield prose(f"In exploratory subgroups, the AUC ranged from {low} to {high} ({where}).")
    elif set(areas["breakdown"]) == {LABEL_RULE}:
        yield prose(f"{where} scores the same predictions under other label rules.")
    else:
        yield prose(f"The subgroups were too small to compare ({where}).")
    yield tables.subgroup_table(test, areas)
    yield from exhibits


def _test(test: TestSet) -> Iterator[Block]:
    results, (main, *further) = test.results, tables.performance_tables(test)
    unscored = [f"{results.words.model(name)} ({why})" for name, why in results.choices["unscored"].items()]
    yield Heading(test.key("test"), results.test_name(test.cohort))
    yield prose(*_discrimination(test), f"Not scored: {listing(unscored)}." * bool(unscored and not test.cohort))
    yield from (main, _roc(test))
    if len(results.words.classes) == 2:
        yield tables.operating_table(test)
    yield prose(*_probabilities(test))
    yield from further
    yield _calibration(test)
    parts = {
        "Comparisons": _comparisons(test),
        "Per patient": _per_patient(test) if results.has_patient_figures(test.cohort) else (),
        "Subgroups": _subgroups(test),
    }
    for title, part in parts.items():
        if blocks := list(part):
            yield from [Heading(f"{title} heading", title)] * (not test.cohort)
            yield from blocks


def performance(results: Results) -> Iterator[Block]:
    for cohort in results.tests:
        yield from _test(TestSet(results, cohort))
