"""The report's sentences: the finding, the warnings and the methods."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from nodulelab.evaluation.evaluate import RESAMPLES
from nodulelab.reporting.pages import number, p_value
from nodulelab.reporting.results import Results
from nodulelab.runtime.versions import versions
from nodulelab.sampling.scores import auc


def stamp(results: Results) -> str:
    """What every figure and table must say about itself."""
    parts = ["Simulated data"] * results.cohort["simulated"]
    parts += ["Leaking protocol: not a valid estimate"] * (results.settings["split"]["protocol"] == "leaking")
    return ". ".join(parts)


def warnings(results: Results) -> Iterator[str]:
    if results.cohort["simulated"]:
        yield "These scans are simulated. The figures show that the workflow runs, not what it achieves on patients."
    if results.settings["split"]["protocol"] == "leaking":
        yield (
            "This study leaks on purpose: one patient's nodules, and copies of one image, lie on both sides of the "
            "split. Its figures only measure what that mistake is worth."
        )
    if diverged := [name for name, reason in results.choices["unscored"].items() if "diverged" in reason]:
        yield f"Not scored, because a network diverged: {', '.join(diverged)}."


def _area(row: pd.Series) -> str:
    return f"AUC {number(row['value'])} (95% interval {number(row['low'])} to {number(row['high'])})"


def _against_size(results: Results, prefix: str) -> str:
    table = results.comparisons(prefix)
    found = table[(table["model"] == results.model) & (table["reference"] == "size")]
    if found.empty:
        return ""
    row, size = found.iloc[0], results.areas(prefix).loc["size", "value"]
    verdict = "It is not shown to be better than"
    if row["p_corrected"] < 0.05:
        verdict = "It is better than" if row["difference"] > 0 else "It is worse than"
    p = p_value(row["p_corrected"])
    return (
        f"{verdict} diameter alone (AUC {number(size)}): the difference is {number(row['difference'], 3, '+')}, "
        f"corrected interval {number(row['low_corrected'], 3, '+')} to {number(row['high_corrected'], 3, '+')}, "
        f"p {p if p.startswith('<') else f'= {p}'}."
    )


def finding(results: Results) -> Iterator[str]:
    predictions = results.tables["predictions"]
    area = results.areas().loc[results.model]
    chance = " That is not shown to be better than chance." if area["low"] <= 0.5 else ""
    why = "the stacked model" if results.model in results.settings["stacks"] else "chosen on validation patients"
    yield (
        f"{results.model}, {why}, reached {_area(area)} on "
        f"{predictions['nodule_id'].nunique():,} test nodules of {predictions['patient_id'].nunique():,} "
        f"patients.{chance}"
    )
    if not results.facts["sizes"]:
        yield "There is no size baseline, because sizes are not known for both classes."
    elif sentence := _against_size(results, ""):
        yield sentence
    if results.settings["external"] and results.model in results.areas("external_").index:
        outside = _area(results.areas("external_").loc[results.model])
        yield (
            f"On the external cohort {results.settings['external']} it reached {outside}. "
            f"{_against_size(results, 'external_')}"
        )


def _nested_auc(results: Results) -> float:
    """One fold's validation patients are another's test patients; this choice never crosses folds."""
    rows = results.tables["predictions"]
    folds = "r" + rows["repeat"].astype(str) + "f" + rows["fold"].astype(str)
    rows = rows[rows["model"] == folds.map(results.choices["winner_by_fold"])]
    columns = [f"score_{rating}" for rating in range(1, 6)] if "score_1" in rows else ["score"]
    return float(
        np.mean([auc(some["label"].to_numpy(), some[columns].to_numpy()) for _, some in rows.groupby("repeat")])
    )


def _listed(settings: Mapping[str, Any], skip: tuple[str, ...] = ()) -> str:
    def text(value: Any) -> str:
        if isinstance(value, Mapping):
            spacing = f"{value['spacing_mm']} mm" if value["spacing_mm"] else "native spacing"
            return f"{value['view']} {value['size_px']} px at {spacing}"
        return "/".join(map(str, value)) if isinstance(value, list) else str(value)

    return ", ".join(f"{key} {text(value)}" for key, value in settings.items() if key not in skip)


def _labels(results: Results) -> str:
    rule, nodules = results.settings["labels"], results.tables["nodules"]
    if nodules["label"].notna().any() and rule["classes"] == 2:
        text = "Labels were the cohort's own" + (": nodule or not." if results.cohort["format"] == "luna16" else ".")
    else:
        classes = {
            "benign": "3.5 or more was malignant",
            "malignant": "2.5 or more was malignant",
            "drop": "above 3 was malignant, and exactly 3 was left out",
        }[rule["rating_3"]]
        least = f", from at least {rule['min_readers']} readers" if rule["min_readers"] > 1 else ""
        text = (
            f"Labels came from the {rule['statistic']} rating{least}, which is opinion, not pathology: "
            f"{classes if rule['classes'] == 2 else 'rounded half up, it gave five classes'}."
        )
    counts = ", ".join(
        f"{count:,} of class {label}" for label, count in results.taken["label"].value_counts().sort_index().items()
    )
    return (
        f"{text} The study took {len(results.taken):,} nodules of {results.taken['patient_id'].nunique():,} "
        f"patients: {counts}."
    )


def _split(results: Results) -> str:
    settings, nodules = results.settings, results.tables["nodules"]
    split, balance = settings["split"], settings["balance"]
    scheme = (
        f"{split['folds']}-fold cross-validation" if split["scheme"] == "kfold" else f"a {split['test']:.0%} hold-out"
    )
    leaks = split["protocol"] == "leaking"
    steps = ["larger classes were sampled down"] * balance["downsample"]
    steps += [f"copies ({', '.join(balance['copies'])}) of {balance['copies_of']} were added"] * bool(balance["copies"])
    unit = "series" if nodules["patient_id"].equals(nodules["scan_id"]) else "patient"
    drawn = f"{split['repeats']} times" if split["repeats"] > 1 else "once"
    when = "Before the split" if leaks else "In the training part only"
    return (
        f"Testing was by {scheme}, drawn {drawn} with seed {settings['seed']}, stratified and "
        f"{'by row, not by patient' if leaks else f'grouped by {unit}'}; {split['validation']:.0%} of the "
        "nodules served "
        f"for validation. {f'{when}, ' + ' and '.join(steps) + '.' if steps else ''}"
    )


def _models(results: Results) -> Iterator[str]:
    settings = results.settings
    for name, variants in settings["networks"].items():
        first = next(iter(variants.values()))
        values = {key: [each[key] for each in variants.values()] for key in first}
        swept = {
            key: found[0] if all(v == found[0] for v in found) else list(dict.fromkeys(found))
            for key, found in values.items()
        }
        unused = tuple(key for key in first if key[:4] in ("hog_", "lbp_") and key[:3] not in str(swept["channels"]))
        yield f"Network {name}: {_listed(swept, unused)}."
    if settings["networks"]:
        yield f"Networks were trained with Adam on {' and '.join(results.devices)}; variants were chosen by validation."
        if not results.facts["masks"]:
            yield "There were no masks, so each region was the whole crop."
    if not results.facts["volumes"]:
        yield "The cohort held single planes, so every crop was axial."
    scored = {name: model for name, model in settings["models"].items() if name in results.choices["models"]}
    used = {name for model in scored.values() for name in model["features"]}
    yield from (
        f"Features {name}: {_listed(entry)}." for name, entry in settings["features"].items() if name in used - {"size"}
    )
    for name, model in scored.items():
        if name != "size":
            yield f"Model {name}: {_listed(model)}."
    for name in settings["stacks"].keys() & results.choices["models"].keys():
        members = ", ".join(results.choices["models"][name]["folds"]["r0f0"]["weights"])
        yield f"Model {name} is a sum of the log-odds of {members}, weighted on validation patients."
    if settings["learn_from_ratings"] and results.tables["nodules"]["ratings"].map(len).any():
        yield "Networks and rating trees learned the readers' ratings, from all rated nodules of the training patients."
    if settings["cross_validation"] > 1:
        yield (
            f"Each classifier's chosen setting was cross-validated in {settings['cross_validation']} folds of "
            "validation patients, then refitted with them."
        )
    if results.facts["sizes"]:
        yield "The size baseline is a logistic regression on the logarithm of the diameter."


def methods(results: Results) -> list[str]:
    settings = results.settings
    fitted = "Scaling was fitted on training patients, and classifiers' settings were chosen on validation patients."
    if settings["labels"]["classes"] == 2:
        fitted += (
            " So were a logistic calibration and the threshold, which maximises accuracy at "
            f"{settings['positive_share']:.0%} positives."
        )
    else:
        fitted += " The AUC is the mean of each class against the rest."
    statistics = (
        f"{fitted} Folds were pooled and repeats averaged. Intervals are percentiles of {RESAMPLES:,} resamples of "
        "patients, shared by all models and repeats; they leave out the variation from training again. Paired "
        "differences were corrected by the max-T method, against size and between models as two families. The model "
        "put forward has the highest mean validation AUC, among the stacks if there are any; choosing anew "
        "within each fold gives a test AUC of "
        f"{number(_nested_auc(results))}."
    )
    software = "Software: " + ", ".join(f"{name} {version}" for name, version in versions().items()) + "."
    return [f"{_labels(results)} {_split(results)}", " ".join(_models(results)), statistics, software]
