"""The Results' first part: who took part, as a flow diagram and Table 1."""

import re
from collections.abc import Iterator, Mapping
from functools import partial

import pandas as pd

from nodulelab.cohorts.cells import as_numbers
from nodulelab.evaluation.columns import LEAST_PATIENTS_PER_VALUE, RARE, is_measurement, levels
from nodulelab.features.tables import all_columns
from nodulelab.guards.errors import stop_on
from nodulelab.reporting.document import Block, Heading, Paragraph, Picture, Table, printable, prose, see
from nodulelab.reporting.flow_diagram import Flow, flow_diagram
from nodulelab.reporting.methods import drawn_outlines
from nodulelab.reporting.phrases import DASH, MINUS, capital, counted, listing, measured, repeated
from nodulelab.reporting.results import Results
from nodulelab.sampling.keeping import no_column, written
from nodulelab.sampling.splits import TEST

MOST_OWN_COLUMNS = 20
MOST_TABLE_COLUMNS = 6
MOST_SITES = 4
DEMOGRAPHIC = re.compile(r"(.*_)?(age|sex|gender|smoking|smoker|pack_years|ethnicity|race)(_.*)?")
ACQUISITION = ("slice_thickness_mm", "spacing_mm", "manufacturer", "scanner", "site")
# Whole numbers from here on are taken for record numbers or dates, whose median would be some patient's own.
LEAST_ID = 10_000


def _size(nodules: pd.DataFrame) -> str:
    return f"{counted(len(nodules), 'nodule')} of {counted(nodules['patient_id'].nunique(), 'patient')}"


def _described(nodules: pd.DataFrame, results: Results) -> str:
    return f"{_size(nodules)} ({results.words.class_counts(nodules['label'])})"


def _parts(results: Results) -> dict[str, pd.DataFrame]:
    """The cohort's development and test set, if it was split just once."""
    nodules = results.included(results.study.cohort)
    if results.several_fits or results.study.split.leaks:
        return {}
    tested = nodules["nodule_id"].isin(results.splits["nodule_id"][results.splits["role"] == TEST])
    return {"Development set": nodules[~tested], "Test set": nodules[tested]}


def _splitting(results: Results) -> list[list[str]]:
    words, split, nodules = results.words, results.study.split, results.included(results.study.cohort)
    parts = _parts(results)
    if split.scheme == "by_column" and nodules[split.column].nunique() <= MOST_SITES:
        sites = nodules.groupby(levels(nodules, str(split.column)), observed=True)
        parts = {f"Tested in turn: {printable(site)}": rows for site, rows in sites}
    if parts:
        return [[name, _size(rows), words.class_counts(rows["label"])] for name, rows in parts.items()]
    tested = results.splits[results.splits["role"] == TEST].groupby(["repeat", "fold"]).size()
    sizes = " to ".join(dict.fromkeys(f"{count:,}" for count in (tested.min(), tested.max())))
    repeats = repeated(results.repeats)
    return [[f"{results.test_name()}{repeats}", f"{counted(len(tested), 'split')} with {sizes} test nodules"]]


def _flow(results: Results, cohort: str) -> Flow:
    own, included, reasons = cohort == results.study.cohort, results.included(cohort), results.left_out[cohort]
    listed = pd.concat([table[["patient_id"]] for table in (results.nodules[cohort], results.excluded[cohort])])
    left_out = [f"{capital(printable(reason))} (n = {count:,})" for reason, count in reasons.items()]
    return Flow(
        [f"{'Cohort' if own else 'External cohort'} “{results.words.cohort_name(cohort)}”", _size(listed)],
        [f"Left out: {counted(reasons.sum(), 'nodule')}", *left_out] if left_out else [],
        ["Included" if own else "External test set", _size(included), results.words.class_counts(included["label"])],
        _splitting(results) if own else [],
    )


def _may_identify(values: pd.Series) -> bool:
    return is_measurement(values) and values.median() >= LEAST_ID and not (values % 1).any()


def _characteristics(results: Results) -> list[str]:
    study, nodules = results.study, results.tables["nodules"]
    if (named := study.report.characteristics) is not None:
        stop_on([no_column(nodules, name, "report.characteristics") for name in named if name not in nodules])
        return named
    own = all_columns(results.cohort, list(filter(None, [study.labels.column, study.split.column])))
    if len(own) > MOST_OWN_COLUMNS:
        own = [name for name in own if DEMOGRAPHIC.fullmatch(name)][:MOST_OWN_COLUMNS]
    first = [name for name in own if DEMOGRAPHIC.fullmatch(name)]
    names = dict.fromkeys(
        [*first, "diameter_mm", *own, *study.evaluation.subgroups, *study.batch_columns, *ACQUISITION]
    )
    return [
        name for name in names if name in nodules and nodules[name].notna().any() and not _may_identify(nodules[name])
    ]


def _share(count: int, total: int) -> str:
    return f"{count:,} ({count / total:.0%})" if count else "0"


def _quartiles(values: pd.Series) -> str:
    if values.isna().all():
        return DASH
    low, median, high = map(measured, values.astype(float).quantile([0.25, 0.5, 0.75]))
    return f"{median} ({low}{' to ' if low[0] == MINUS else DASH}{high})"


def _rows(everyone: pd.DataFrame, column: str, name: str, groups: list[pd.Series]) -> Iterator[list[str]]:
    """`groups` say which of `everyone` each of the table's columns counts."""
    values = everyone[column]
    if is_measurement(values) or (column.endswith("_mm") and pd.api.types.is_numeric_dtype(values)):
        yield [name, *(_quartiles(values[group]) for group in groups)]
    else:
        values = levels(everyone, column)
        yield [name, *[""] * len(groups)]
        for level in values.cat.categories:
            counts = (_share((values[group] == level).sum(), group.sum()) for group in groups)
            yield [f"\u2003{printable(level)}", *counts]
    if values.isna().any():
        yield ["\u2003Missing", *(_share(values[group].isna().sum(), group.sum()) for group in groups)]


def _values(results: Results, rows: pd.DataFrame, column: str) -> pd.Series:
    """In a column of numbers, a stray word counts as missing."""
    values, home = written(rows, column), written(results.tables["nodules"], column)
    of_numbers = is_measurement(home) or column in results.cohort["unreadable_columns"]
    return as_numbers(values)[0] if of_numbers and not pd.api.types.is_numeric_dtype(values) else values


def _tables(results: Results, sets: Mapping[str, pd.DataFrame]) -> Iterator[Table]:
    """Sets that do not fit beside each other go into further tables."""
    words, columns = results.words, _characteristics(results)
    own = [
        rows[["patient_id", "label"]].assign(**{f"_{c}": _values(results, rows, c) for c in columns if c in rows})
        for rows in sets.values()
    ]
    everyone = pd.concat([rows.assign(part=name) for name, rows in zip(sets, own, strict=True)], ignore_index=True)
    names, per_table = list(sets), max(1, MOST_TABLE_COLUMNS // len(words.classes))
    for start in range(0, len(names), per_table):
        some = names[start : start + per_table]
        groups = [(f"{some[0]}\nAll", everyone["part"] == some[0])] * (len(some) == 1)
        groups += [
            (f"{part}\n{capital(word)}", (everyone["part"] == part) & (everyone["label"] == label))
            for part in some
            for label, word in words.classes.items()
        ]
        members = [group for _, group in groups]
        rows = [
            ["Nodules", *(f"{group.sum():,}" for group in members)],
            ["Patients", *(f"{everyone['patient_id'][group].nunique():,}" for group in members)],
            *(row for name in columns for row in _rows(everyone, f"_{name}", capital(words.column(name)), members)),
        ]
        rare = any(row[0].strip() == RARE for row in rows)
        yield Table(
            f"characteristics_{start // per_table + 1}" if start else "characteristics",
            f"Characteristics of the nodules, by class{' and set' * (len(some) > 1)}",
            ["Characteristic", *(name for name, _ in groups)],
            rows,
            "Values are the median (interquartile range), or the number (%) of nodules. A patient with nodules of "
            "several classes counts in each. Nothing is missing unless a row says so."
            + f" Values of fewer than {LEAST_PATIENTS_PER_VALUE} patients are pooled."
            * rare,
            main=True,
        )


def _sentences(results: Results, cohort: str) -> str:
    included, left_out = results.included(cohort), int(results.left_out[cohort].sum())
    which = "cohort" if cohort == results.study.cohort else "external cohort"
    which += f" “{results.words.cohort_name(cohort)}”"
    if not left_out:
        return f"The {which} had {_described(included, results)}, and all were included."
    return (
        f"Of the {counted(len(included) + left_out, 'nodule')} in the {which}, {left_out:,} "
        f"{'were' if left_out > 1 else 'was'} left out, leaving {_described(included, results)}."
    )


def _notes(results: Results) -> Iterator[str]:
    taken = set(results.taken["nodule_id"])
    yield from (printable(note) for summary in results.summaries.values() for note in summary["notes"])
    for crop, ids in results.truncated.items():
        if count := len(ids & taken):
            yield f"{counted(count, 'nodule')} reached past the crop {crop}."
    if results.words.lacks_names:
        yield "To give the classes short names, add this to the study: report: {classes: [benign, malignant]}."


def participants(results: Results) -> Iterator[Block]:
    study, words, parts = results.study, results.words, _parts(results)
    included = results.included(study.cohort)
    sets = parts or {"Development cohort" if study.external else "Cohort": included}
    sets = sets | {f"External: {words.cohort_name(name)}": results.included(name) for name in study.external}
    tables = list(_tables(results, sets))
    medians = included.groupby("label")["diameter_mm"].median() if results.facts.sizes else pd.Series()
    sizes = listing(
        f"{measured(medians[label])} mm ({word})" for label, word in words.classes.items() if label in medians
    )
    yield Heading("participants", "Participants")
    yield prose(
        _sentences(results, study.cohort),
        *(f"The {name.lower()} had {_described(rows, results)}." for name, rows in parts.items()),
        f"The median diameter was {sizes}." * bool(sizes),
        *(_sentences(results, name) for name in study.external),
        *drawn_outlines(results),
        f"{see('flow')} shows the flow of nodules, and {see(*(table.key for table in tables))} their characteristics.",
    )
    yield from (Paragraph(note, "note") for note in _notes(results))
    flows = [_flow(results, name) for name in study.cohorts]
    note = "Each nodule that was left out is counted under the first reason that applied."
    note *= any(flow.left_out for flow in flows)
    yield Picture("flow", "Flow of nodules through the study", note, partial(flow_diagram, flows), main=True)
    yield from tables
