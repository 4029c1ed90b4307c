"""The TRIPOD+AI and CLEAR checklists, by their own numbers and in our words.

An item names the places that answer it, of which those count that the report has, and what is still the authors'.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from nodulelab.features.settings import Radiomics, Texture
from nodulelab.reporting.document import Document, Table
from nodulelab.reporting.phrases import capital
from nodulelab.reporting.results import Results

AUTHORS = "For the authors to write"


class Item(NamedTuple):
    """Without what it `needs`, the item is wholly the authors'."""

    number: str
    topic: str
    places: str = ""
    rest: str = ""
    needs: str = ""


TRIPOD: Sequence[Item] = (
    Item("1", "A title that names the kind of study, the population and the outcome"),
    Item("2", "An abstract along TRIPOD+AI for Abstracts"),
    Item("3a", "The clinical setting, why a model is wanted, and which exist"),
    Item("3b", "For whom the model is meant, where in their care, and who would use it"),
    Item("3c", "Inequalities in health between groups, where known"),
    Item("4", "The aims: development, testing or both"),
    Item(
        "5a",
        "Where each data set came from, and whom it represents",
        "data",
        "why these data, and how typical they are",
    ),
    Item("5b", "When the data were collected"),
    Item("6a", "The kind of care, and the centres"),
    Item("6b", "Who was eligible", "data flow", "the criteria by which the table was compiled"),
    Item("6c", "Treatments, and how the analysis dealt with them"),
    Item(
        "7",
        "Preparation and checking of the data",
        "outlines features models",
        "checks before the run, and whether groups were treated alike",
    ),
    Item("8a", "What the outcome is, and how it was established", "outcome", "how and when it was assessed"),
    Item("8b", "Who judged the outcome"),
    Item("8c", "Blinding of those who judged the outcome"),
    Item("9a", "Which predictors were offered to the model", "features models", "why these"),
    Item("9b", "What each predictor is, and how it was measured", "features models", "timing and blinding"),
    Item("9c", "Who judged any subjective predictor"),
    Item("10", "Why the sample is large enough", "data participants", "the justification"),
    Item("11", "What was done about missing values", "features models characteristics flow"),
    Item("12a", "Which data served for fitting, and which for testing", "split flow"),
    Item("12b", "Scaling and transformation of predictors", "features models"),
    Item(
        "12c",
        "The kind of model, its fitting and tuning, and internal validation",
        "split models",
        "why this kind of model",
    ),
    Item("12d", "How differences between centres were examined", "statistics", needs="centres"),
    Item("12e", "The measures of performance, and how models were compared", "statistics"),
    Item("12f", "Any updating of the model after testing", "unchanged"),
    Item("12g", "How the tested predictions were computed", "models software"),
    Item("13", "What was done about unequal classes", "split models"),
    Item("14", "What was done for fairness"),
    Item("15", "What the model puts out, and its thresholds", "models operating_points"),
    Item(
        "16",
        "How the test data differ from the development data",
        "characteristics",
        "differences in setting, eligibility and outcome",
        "sets",
    ),
    Item("17", "Ethical approval and consent"),
    Item("18a", "Funding, and the funders' part"),
    Item("18b", "Competing interests"),
    Item("18c", "Where the protocol is, if there is one"),
    Item("18d", "Registration, if any"),
    Item("18e", "Whether the data can be had"),
    Item("18f", "Whether the code can be had", "software", "where the configuration is shared"),
    Item("19", "How patients and the public took part"),
    Item("20a", "The flow of participants, with and without the outcome", "participants flow"),
    Item(
        "20b",
        "The participants' characteristics, and missing values",
        "characteristics",
        "dates, treatments, and demographics that the table lacks",
    ),
    Item("20c", "Test data beside development data", "characteristics", needs="sets"),
    Item("21", "Participants and outcomes in each analysis", "split participants flow"),
    Item("22", "The model in full, so that others can apply it", "specification odds_ratios", "the terms of its use"),
    Item("23a", "Performance with intervals, also in subgroups", "performance roc calibration subgroups"),
    Item("23b", "Performance by centre", "subgroups", needs="centres"),
    Item("24", "The results of any updating", "unchanged"),
    Item("25", "What the results mean, fairness included"),
    Item("26", "Limitations"),
    Item("27a", "What to do in practice with poor or missing input"),
    Item("27b", "What a user must do, and know"),
    Item("27c", "What should be studied next"),
)

CLEAR: Sequence[Item] = (
    Item("1", "A title that says it is radiomics"),
    Item("2", "An abstract with the essentials"),
    Item("3", "Keywords"),
    Item("4", "Background"),
    Item("5", "Why radiomics"),
    Item("6", "Aims"),
    Item("7", "Which guidelines were followed", "data"),
    Item("8", "Approval, consent and data protection"),
    Item("9", "Why the sample is large enough", "data", "the justification"),
    Item("10", "Retrospective or prospective"),
    Item("11", "Who was eligible", "data flow", "the criteria by which the table was compiled"),
    Item("12", "A diagram of the technical pipeline"),
    Item("13", "Where the data came from", "data", "the institutions, or the public source"),
    Item("14", "Earlier use of the same data"),
    Item("15", "How the data were split", "split flow"),
    Item("16", "How the scans were made", "characteristics", "contrast, dose and reconstruction", "images"),
    Item("17", "Predictors that are not radiomic", "features comparators", "how each was recorded"),
    Item("18", "The reference standard", "outcome", "how and when it was assessed"),
    Item("19", "How nodules were outlined", "outlines", "the software and the procedure, for outlines that were given"),
    Item("20", "Who outlined them", "outlines", "who placed the points, and any corrections", "drawn"),
    Item("21", "What was done to the images first", "measuring", needs="images"),
    Item("22", "Resampling", "measuring", needs="images"),
    Item("23", "Grey-level discretisation", "features", needs="textures"),
    Item("24", "Original and filtered images", "measuring", needs="images"),
    Item("25", "How features were computed, and with what", "measuring software", needs="images"),
    Item("26", "Families of features", "features", needs="textures"),
    Item("27", "How many features", "features"),
    Item("28", "That other settings were defaults", "features", needs="radiomics"),
    Item("29", "Missing values", "features models characteristics"),
    Item("30", "Unequal classes", "split characteristics"),
    Item("31", "Stability of features across outlines", "models", needs="stability"),
    Item("32", "Scaling of features", "models"),
    Item("33", "Selection or reduction of features", "models"),
    Item("34", "The learning algorithms", "models"),
    Item("35", "Training and tuning", "split models tuning"),
    Item("36", "Confounders", "comparators size_matched", "confounders other than size and acquisition"),
    Item("37", "How the leading model was picked", "models"),
    Item("38", "Internal and external testing", "split models"),
    Item("39", "The measures of performance", "statistics", "why these suit the clinical question"),
    Item("40", "Uncertainty", "statistics"),
    Item("41", "Tests of differences between models", "statistics", needs="comparisons"),
    Item(
        "42",
        "Comparison with approaches that are not radiomic",
        "comparators",
        "any comparison with readers or clinical models that the run lacks",
    ),
    Item("43", "How the model was explained", "statistics", needs="explained"),
    Item("44", "The patients' characteristics", "characteristics", "demographics that the table lacks"),
    Item("45", "The flow of patients", "flow"),
    Item(
        "46",
        "Which features were kept, and how they behaved",
        "fitting importance odds_ratios",
        "the features' distributions by class",
    ),
    Item(
        "47",
        "Performance",
        "performance roc calibration",
        "performance on the training data, if the journal asks for it",
    ),
    Item("48", "Results against approaches that are not radiomic", "comparisons size_matched"),
    Item("49", "The main findings"),
    Item("50", "Earlier work, and how this differs"),
    Item("51", "What follows for practice"),
    Item("52", "Strengths and limitations"),
    Item("53", "Sharing of images and outlines"),
    Item("54", "Sharing of feature values"),
    Item("55", "Sharing of the settings for preparing images", "software", "where the configuration is shared"),
    Item("56", "Sharing of the modelling code", "software", "where the configuration is shared"),
    Item("57", "Sharing of the fitted model"),
    Item("58", "Sharing of a tool that is ready to use"),
)


def _facts(results: Results) -> set[str]:
    study, tables = results.study, results.tables
    sets = results.used_features.values()
    facts = {
        "images": study.image_methods,
        "textures": any(isinstance(entry, Radiomics | Texture) for entry in sets),
        "radiomics": any(isinstance(entry, Radiomics) for entry in sets),
        "stability": any(model.needs_repeats for model in study.models.values()),
        "drawn": results.cohort.get("outlines"),
        "sets": study.external or not (results.several_fits or study.split.leaks),
        "centres": tables["subgroups"]["breakdown"].isin(["site", study.split.column]).any(),
        "comparisons": len(tables["comparisons"]),
        "explained": len(tables["importance"]) or len(tables["saliency"]),
    }
    return {name for name, holds in facts.items() if holds}


def _places(results: Results, document: Document) -> dict[str, str]:
    """What each name stands for. An exhibit brings those of the external tests along."""
    known = document.places
    places = {
        key: ", ".join(filter(None, [place, *(known.get(f"external_{name}_{key}") for name in results.study.external)]))
        for key, place in known.items()
    }
    places["measuring"] = known["models" if "features" not in known else "features"]
    if "features" in known and results.study.networks:
        places["measuring"] += f"; {known['models']}"
    return places | {"unchanged": "Does not apply: no model was updated"}


def _rows(items: Sequence[Item], places: Mapping[str, str], facts: set[str]) -> Iterator[list[str]]:
    for item in items:
        found = [places[key] for key in item.places.split() if key in places and item.needs in (*facts, "")]
        rest = capital(item.rest) if found else AUTHORS
        yield [item.number, item.topic, "; ".join(found), rest]


def checklists(results: Results, document: Document) -> list[Table]:
    places, facts = _places(results, document), _facts(results)
    header = ["Item", "Asks for", "Answered in", "Left to the authors"]
    note = "The numbers are the guideline's and the wording is a summary. Submit the journal's own form."
    if not results.is_radiomics:
        note += " This study measures no images, so CLEAR may not apply."
    return [
        Table(key, f"{name} checklist", header, list(_rows(items, places, facts)), note, text_columns=4)
        for key, name, items in (("tripod_ai", "TRIPOD+AI", TRIPOD), ("clear", "CLEAR", CLEAR))
    ]
