"""The report's sentences: the warnings and the finding."""

from collections.abc import Iterator

import pandas as pd

from nodulelab.evaluation.evaluate import too_small
from nodulelab.planning.study import ACQUISITION, CHOSEN, SIZE
from nodulelab.reporting.pages import number, p_value
from nodulelab.reporting.results import Results


def stamp(results: Results) -> str:
    """What every figure and table must say about itself."""
    parts = ["Simulated data"] * results.cohort["simulated"]
    parts += ["Leaking protocol: not a valid estimate"] * (results.study.split.leaks)
    return ". ".join(parts)


def warnings(results: Results) -> Iterator[str]:
    if results.cohort["simulated"]:
        yield "These scans are simulated. The figures show that the workflow runs, not what it achieves on patients."
    if results.study.split.leaks:
        yield (
            "This study leaks on purpose: one patient's nodules, and copies of one image, lie on both sides of the "
            "split. Its figures only measure what that mistake is worth."
        )
    if diverged := [name for name, reason in results.choices["unscored"].items() if "diverged" in reason]:
        yield f"Not scored, because a network diverged: {', '.join(diverged)}."


def _area(row: pd.Series) -> str:
    return f"AUC {number(row['value'])} (95% interval {number(row['low'])} to {number(row['high'])})"


def _against(results: Results, baseline: str, what: str, prefix: str = "") -> str:
    table = results.comparisons(prefix)
    found = table[(table["model"] == results.model) & (table["reference"] == baseline)]
    if found.empty:
        return ""
    row, area = found.iloc[0], results.areas(prefix).loc[baseline, "value"]
    verdict = "It is not shown to be better than"
    if row["p_corrected"] < 0.05:
        verdict = "It is better than" if row["difference"] > 0 else "It is worse than"
    p = p_value(row["p_corrected"])
    return (
        f"{verdict} {what} (AUC {number(area)}): the difference is {number(row['difference'], 3, '+')}, "
        f"corrected interval {number(row['low_corrected'], 3, '+')} to {number(row['high_corrected'], 3, '+')}, "
        f"p {p if p.startswith('<') else f'= {p}'}."
    )


def _leader(results: Results) -> str:
    if results.model == results.study.primary:
        return f"{results.model}, the model named beforehand,"
    if results.model == CHOSEN and CHOSEN not in results.study.named_models:
        return "The model chosen anew in each fold (chosen)"
    return results.model


def _external(results: Results) -> Iterator[str]:
    if not results.study.external or results.model not in results.areas("external_").index:
        return
    name, area = results.study.external, _area(results.areas("external_").loc[results.model])
    if reason := too_small(results.tables["external_predictions"]):
        yield f"The external cohort {name} is too small to say anything: {reason}. There it reached {area}."
    else:
        yield " ".join(
            [
                f"On the external cohort {name} it reached {area}.",
                _against(results, SIZE, "diameter alone", "external_"),
            ]
        )


def finding(results: Results) -> Iterator[str]:
    predictions, areas = results.tables["predictions"], results.areas()
    reached = (
        f"{_leader(results)} reached {_area(areas.loc[results.model])} on {predictions['nodule_id'].nunique():,} "
        f"test nodules of {predictions['patient_id'].nunique():,} patients."
    )
    if reason := too_small(predictions):
        yield f"This cohort is too small to say anything: {reason}."
        yield f"For the record, and not as a result: {reached}"
    else:
        yield reached + " That is not shown to be better than chance." * bool(areas.loc[results.model, "low"] <= 0.5)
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
    yield from _external(results)
