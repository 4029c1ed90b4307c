"""The report's sentences: the warnings and the finding."""

from collections.abc import Iterator

import pandas as pd

from nodulelab.evaluation.evaluate import too_small
from nodulelab.evaluation.settings import ACQUISITION, CHOSEN, SIZE
from nodulelab.reporting.pages import number
from nodulelab.reporting.phrases import p_equals
from nodulelab.reporting.results import Results


def stamp(results: Results) -> str:
    """What every figure and table must say about itself."""
    parts = ["Simulated data"] * results.simulated
    parts += ["Leaking protocol: not a valid estimate"] * (results.study.split.leaks)
    return ". ".join(parts)


def warnings(results: Results) -> Iterator[str]:
    if results.simulated:
        which = "These scans" if results.cohort["simulated"] else "An external cohort's scans"
        yield f"{which} are simulated. The figures show that the workflow runs, not what it achieves on patients."
    if results.study.split.leaks:
        yield (
            "This study leaks on purpose: one patient's nodules, and copies of one image, lie on both sides of the "
            "split. Its figures only measure what that mistake is worth."
        )
    if diverged := [name for name, reason in results.choices["unscored"].items() if "diverged" in reason]:
        yield f"Not scored, because a network diverged: {', '.join(diverged)}."


def _area(row: pd.Series) -> str:
    return f"AUC {number(row['value'])} (95% interval {number(row['low'])} to {number(row['high'])})"


def _verdict(row: pd.Series, what: str, area: float, corrected: bool) -> str:
    keys = ["low_corrected", "high_corrected", "p_corrected"] if corrected else ["low", "high", "p_value"]
    low, high, p = row[keys]
    verdict = "not shown to be better" if p >= 0.05 else "better" if row["difference"] > 0 else "worse"
    return (
        f"It is {verdict} than {what} (AUC {number(area)}): the difference is {number(row['difference'], 3, '+')}, "
        f"{'corrected' if corrected else '95%'} interval {number(low, 3, '+')} to {number(high, 3, '+')}, "
        f"{p_equals(p)}."
    )


def _against(results: Results, baseline: str, what: str, cohort: str | None = None) -> str:
    table = results.comparisons(cohort)
    found = table[(table["model"] == results.model) & (table["reference"] == baseline)]
    return _verdict(found.iloc[0], what, results.areas(cohort).loc[baseline, "value"], True) if len(found) else ""


def _leader(results: Results) -> str:
    if results.model == results.study.primary:
        return f"{results.model}, the model named beforehand,"
    if results.model == CHOSEN and CHOSEN not in results.study.named_models:
        return "The model chosen anew in each fold (chosen)"
    return results.model


def _against_reference(results: Results, cohort: str | None = None) -> str:
    """One comparison that was named beforehand needs no correction."""
    name, table = results.study.reference, results.comparisons(cohort)
    if name in (SIZE, results.model):
        return ""
    found = table[(table["model"] == results.model) & (table["reference"] == name)]
    if found.empty:
        return f"Its reference, {name}, could not be scored."
    row = found.iloc[0]
    return _verdict(row, f"its reference, {name}", results.areas(cohort).loc[name, "value"], corrected=False)


def _external(results: Results, cohort: str) -> str:
    if results.model not in results.areas(cohort).index:
        return f"It could not score the external cohort {cohort}."
    area = _area(results.areas(cohort).loc[results.model])
    if reason := too_small(results.table("predictions", cohort), results.words.classes):
        return f"The external cohort {cohort} is too small to say anything: {reason}. There it reached {area}."
    compared = [_against_reference(results, cohort), _against(results, SIZE, "diameter alone", cohort)]
    return " ".join([f"On the external cohort {cohort} it reached {area}.", *filter(None, compared)])


def finding(results: Results) -> Iterator[str]:
    predictions, areas = results.tables["predictions"], results.areas()
    reached = (
        f"{_leader(results)} reached {_area(areas.loc[results.model])} on {predictions['nodule_id'].nunique():,} "
        f"test nodules of {predictions['patient_id'].nunique():,} patients "
        f"({results.words.class_counts(predictions.drop_duplicates('nodule_id')['label'])})."
    )
    if reason := too_small(predictions, results.words.classes):
        yield f"This cohort is too small to say anything: {reason}."
        yield f"For the record, and not as a result: {reached}"
    else:
        yield reached + " That is not shown to be better than chance." * bool(areas.loc[results.model, "low"] <= 0.5)
        if sentence := _against_reference(results):
            yield sentence
        if not results.facts.sizes:
            yield "There is no size baseline, because sizes are not known for both classes."
        elif sentence := _against(results, SIZE, "diameter alone"):
            yield sentence
    if ACQUISITION in areas.index and areas.loc[ACQUISITION, "low"] > 0.5:
        yield (
            f"Scanner, site and slice thickness alone predict the label, with {_area(areas.loc[ACQUISITION])}, so the "
            "model may have learned how the scans were made and not what they show. "
            f"{_against(results, ACQUISITION, 'those alone')}"
        )
    yield from (_external(results, cohort) for cohort in results.study.external)
