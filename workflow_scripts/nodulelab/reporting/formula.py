"""A linear model in the report: its odds ratios, its formula and its nomogram."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nodulelab.evaluation.importance import feature
from nodulelab.evaluation.settings import INTERCEPT
from nodulelab.features.settings import ImageFeatures
from nodulelab.reporting.document import Block, Heading, Paragraph, Picture, Table, prose, see
from nodulelab.reporting.explanation_figures import Axis, nomogram
from nodulelab.reporting.pages import number
from nodulelab.reporting.phrases import MINUS, capital, counted, listing, measured
from nodulelab.reporting.results import Results

MOST_TERMS = 30
MOST_AXES = 15
MOST_BATCHES = 5
FILE = "coefficients.csv"


def _exact(value: float) -> str:
    """Enough digits for a feature whose mean dwarfs its spread."""
    return f"{value:z.7g}".replace("-", "\u2212")


def _ratio(value: float) -> str:
    return number(value, 2) if 0.1 <= value < 100 else measured(value, 2)


def _effects(terms: pd.DataFrame) -> pd.DataFrame:
    """Adds each term's `log_ratio`, and `per` what. A category's values are compared with its commonest."""
    terms = terms.assign(variable=terms["feature"].map(feature))
    is_level = terms["feature"] != terms["variable"]
    is_binary = np.isclose(terms["sd"] ** 2, terms["mean"] * (1 - terms["mean"]))
    commonest = terms.loc[terms.groupby("variable")["mean"].transform("idxmax")].set_axis(terms.index)
    step = terms["sd"].where(~is_binary, 1)
    return terms.assign(
        is_level=is_level,
        is_binary=is_binary,
        log_ratio=(terms["coefficient"] * step).mask(is_level, terms["coefficient"] - commonest["coefficient"]),
        per=step.map(lambda each: f"per {measured(each)}").mask(is_level, ""),
        is_reference=is_level & (terms["feature"] == commonest["feature"]),
    )


def _batch(text: str, results: Results) -> str:
    def named(part: str) -> str:
        column, known, value = part.removeprefix("any other ").partition("=")
        words = results.words
        return (
            f"{words.column(column)} = {words.value(column, value)}" if known else f"any other {words.column(column)}"
        )

    return listing(map(named, text.split("; "))) if text else ""


def _odds_table(terms: pd.DataFrame, intercept: float, which: str, results: Results) -> Table:
    strength = terms["log_ratio"].abs().groupby(terms["variable"]).transform("max")
    shown = terms.loc[strength.sort_values(ascending=False, kind="stable").index[:MOST_TERMS]]
    rows = [
        [
            results.words.feature(row["feature"]),
            measured(row["coefficient"], 4),
            "1 (reference)" if row["is_reference"] else _ratio(np.exp(row["log_ratio"])),
            row["per"],
            "" if row["is_level"] else _exact(row["median"]),
        ]
        for row in shown.to_dict("records")
    ]
    note = (
        f"{f'The {len(shown)} strongest of {len(terms):,} terms. ' * (len(shown) < len(terms))}"
        "Coefficients are per unit of the feature as measured. Odds ratios are per standard deviation in the training "
        "data, for a yes or no per unit, and for a category against its commonest value. They are penalised, so they "
        "have no valid confidence intervals, and they are no causal effects."
    )
    return Table(
        "odds_ratios",
        f"Coefficients and odds ratios of {results.words.the_model(results.exported_as)}{which}",
        ["Feature", "Coefficient", "Odds ratio", "Change", "If missing"],
        [*rows, ["Intercept", measured(intercept, 4), "", "", ""]],
        note,
        main=True,
    )


def _formula(terms: pd.DataFrame, intercept: float, results: Results) -> Paragraph:
    lines = [
        f"{MINUS if value < 0 else '+'} {_exact(abs(value))} \u00d7 [{results.words.feature(name)}]"
        for name, value in terms[["feature", "coefficient"]].to_numpy()
        if value
    ]
    return Paragraph("\n".join([f"z = {_exact(intercept)}", *lines, "probability = 1 / (1 + exp(\u2212z))"]), "formula")


def _batch_table(fit: pd.DataFrame, results: Results) -> Table:
    batches = {
        _batch(str(name), results): rows["coefficient"].tolist() for name, rows in fit.groupby("batch", sort=False)
    }
    names = [name if name == INTERCEPT else results.words.feature(name) for name in fit["feature"].unique()]
    rows = [[name, *map(_exact, values)] for name, *values in zip(names, *batches.values(), strict=True)]
    note = "Harmonisation is folded into the coefficients, so each column takes the features as measured."
    return Table("harmonised_coefficients", "Coefficients for each harmonised group", ["Term", *batches], rows, note)


def nomogram_axes(terms: pd.DataFrame, results: Results) -> list[Axis]:
    """A number's axis covers the cohort from its 1st to its 99th percentile."""
    words, axes = results.words, []
    ends = results.features.reindex(columns=terms["feature"]).astype(float).quantile([0.01, 0.99]).T.fillna(0)
    terms = terms.assign(low=ends[0.01].to_numpy(), high=ends[0.99].to_numpy())
    terms = terms.assign(length=(terms["coefficient"] * (terms["high"] - terms["low"])).abs())
    for variable, rows in terms.groupby("variable", sort=False):
        first: Any = rows.iloc[0]
        name = words.feature(str(variable))
        if first["is_level"]:
            values = (words.feature(each).removeprefix(f"{name} = ") for each in rows["feature"])
            axes.append(Axis(name, dict(zip(values, rows["coefficient"], strict=True))))
        elif first["is_binary"]:
            axes.append(Axis(name, {"0": 0, "1": first["coefficient"]}))
        elif first["length"]:
            share = first["length"] / terms["length"].max()
            axes.append(Axis.of_numbers(name, first["coefficient"], first["low"], first["high"], share))
    return [axis for axis in axes if len(set(axis.marks.values())) > 1]


def _needs(results: Results, terms: pd.DataFrame) -> str:
    study, sets = results.study, set(terms["feature"].map(results.words.feature_set))
    if sets & set(study.networks):
        return "Some of its features are a network's embedding, so it cannot be applied without that network's weights."
    measures = any(isinstance(study.features.get(name), ImageFeatures) for name in sets)
    return "Image features must be measured as the Methods describe." * measures


def linear_model(results: Results) -> Iterator[Block]:
    table, words = results.tables["coefficients"], results.words
    if table.empty:
        return
    fits, fit = table["fit"].nunique(), table[table["fit"] == table["fit"].iloc[0]]
    first, batches = fit[fit["batch"] == fit["batch"].iloc[0]], fit["batch"].nunique()
    intercept, terms = first["coefficient"].iloc[0], _effects(first.iloc[1:])
    batch = _batch(first["batch"].iloc[0], results)
    which = ", in the first of its fits" * (fits > 1) + f", for {batch}" * bool(batch)
    count, short = terms["variable"].nunique(), len(terms) <= MOST_TERMS
    axes = nomogram_axes(terms, results) if count <= MOST_AXES and fits == 1 else []
    by_batch = [_batch_table(fit, results)] if 1 < batches <= MOST_BATCHES and short and fits == 1 else []

    yield Heading("specification", "The final model")
    yield prose(
        "For new patients, the model that validated best over all folds was taken."
        * (results.exported_as != results.model),
        f"The final form of {words.the_model(results.exported_as)}"
        f"{', refitted on all development patients,' * results.study.is_nested(results.exported_as)} "
        f"was linear in {counted(count, 'feature')} ({see('odds_ratios', *['nomogram'] * bool(axes))}).",
        f"Its probability is the mean over {fits} fits, each with its own coefficients." * (fits > 1),
        f"Harmonisation gives each group its own coefficients ({see(by_batch[0].key) if by_batch else FILE})."
        if batch
        else "",
        f"A nodule counts as “{words.positive}” from a probability of {number(table['threshold'].iloc[0])}.",
        _needs(results, terms),
        f"With imputation, scaling and calibration folded in, the formula{which.removeprefix(',')} is as follows, "
        f"where a missing value takes the one in {see('odds_ratios')}"
        f"{', and a category counts 1 if it applies and 0 otherwise' * bool(terms['is_level'].any())}:"
        if short
        else f"The formula is too long to print, or for a nomogram; {FILE} has all of it.",
    )
    yield from [_formula(terms, intercept, results)] * short
    yield from (_odds_table(terms, intercept, which, results), *by_batch)
    if axes:
        # What has no axis does not vary, and so belongs to the intercept.
        drawn = terms["variable"].map(words.feature).isin([axis.name for axis in axes])
        constant = intercept + (terms["coefficient"] * terms["median"])[~drawn].sum()
        note = (
            "Read each feature's points from the top scale, add them, and read the probability below the total. "
            + f"It holds for {batch}." * bool(batch)
        )
        title = capital(f"nomogram of {words.the_model(results.exported_as)}")
        yield Picture("nomogram", title, note.strip(), partial(nomogram, axes, constant, words.positive), main=True)
