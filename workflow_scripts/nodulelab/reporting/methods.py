"""The report's account of what was done."""

from collections.abc import Iterator, Mapping
from typing import Any

from nodulelab.evaluation.evaluate import RESAMPLES
from nodulelab.evaluation.settings import ACQUISITION, BASELINES
from nodulelab.imaging.settings import Crop
from nodulelab.planning.study import Study
from nodulelab.reporting.results import Results
from nodulelab.runtime.versions import versions
from nodulelab.sampling.labels import by_column


def _listed(settings: Mapping[str, Any], skip: tuple[str, ...] = ()) -> str:
    def text(value: Any) -> str:
        if isinstance(value, Mapping) and value.keys() == Crop.model_fields.keys():
            spacing = f"{value['spacing_mm']} mm" if value["spacing_mm"] else "native spacing"
            return f"{value['view']} {value['size_px']} px at {spacing}"
        if isinstance(value, Mapping):
            return f"({_listed(value)})"
        return "/".join(map(text, value)) if isinstance(value, list) else str(value)

    return ", ".join(
        f"{key} {text(value)}" for key, value in settings.items() if key not in skip and value not in (None, [])
    )


def _labels(results: Results) -> str:
    rule, nodules = results.study.labels, results.tables["nodules"]
    if rule.class_names:
        text = "Labels were the cohort's own: class 0 was {}, and class 1 was {}.".format(*rule.class_names)
    elif by_column(nodules, rule):
        text = "Labels were the cohort's own" + (": nodule or not." if results.cohort["format"] == "luna16" else ".")
    else:
        classes = {
            "benign": "3.5 or more was malignant",
            "malignant": "2.5 or more was malignant",
            "drop": "above 3 was malignant, and exactly 3 was left out",
        }[rule.rating_3]
        least = f", from at least {rule.min_readers} readers" if rule.min_readers > 1 else ""
        text = (
            f"Labels came from the {rule.statistic} rating{least}, which is opinion, not pathology: "
            f"{classes if rule.classes == 2 else 'rounded half up, it gave five classes'}."
        )
    counts = ", ".join(
        f"{count:,} of class {label}" for label, count in results.taken["label"].value_counts().sort_index().items()
    )
    return (
        f"{text} The study took {len(results.taken):,} nodules of {results.taken['patient_id'].nunique():,} "
        f"patients: {counts}."
    )


def _split(results: Results) -> str:
    study, nodules = results.study, results.tables["nodules"]
    split, balance = study.split, study.balance
    scheme = {
        "kfold": f"{split.folds}-fold cross-validation, stratified",
        "holdout": f"a {split.test:.0%} hold-out, stratified",
        "given": f"the split in the column {split.column}",
        "by_column": f"leaving out each {split.column} in turn",
        "by_date": f"the nodules whose {split.column} was {split.cutoff} or later",
    }[split.scheme]
    leaks = split.leaks
    steps = ["larger classes were sampled down"] * balance.downsample
    steps += [f"copies ({', '.join(balance.copies)}) of {balance.copies_of} were added"] * bool(balance.copies)
    unit = "series" if nodules["patient_id"].equals(nodules["scan_id"]) else "patient"
    repeats = results.tables["predictions"]["repeat"].nunique()
    drawn = f"{repeats} times" if repeats > 1 else "once"
    held = f"; {split.validation:.0%} of the nodules served for validation" if study.needs_validation else ""
    when = "Before the split" if leaks else "In the training part only"
    return (
        f"Testing was by {scheme}, drawn {drawn} with seed {study.seed}, and "
        f"{'by row, not by patient' if leaks else f'grouped by {unit}'}{held}. "
        f"{f'{when}, ' + ' and '.join(steps) + '.' if steps else ''}"
    )


def _models(results: Results) -> Iterator[str]:
    study = results.study
    for name, variants in study.networks.items():
        dumps = [each.dump() for each in variants.values()]
        first = dumps[0]
        values = {key: [each.get(key) for each in dumps] for key in first}
        swept = {
            key: found[0] if all(v == found[0] for v in found) else list(dict.fromkeys(map(str, found)))
            for key, found in values.items()
        }
        unused = tuple(key for key in first if key[:4] in ("hog_", "lbp_") and key[:3] not in str(swept["channels"]))
        yield f"Network {name}: {_listed(swept, unused)}."
    if study.networks:
        first_run = results.trainings[0]
        why = f" ({first_run.why_cpu})" if first_run.why_cpu else ""
        yield f"Networks were trained with Adam on {first_run.device.upper()}{why}; variants were chosen by validation."
        if not results.facts.masks:
            yield "There were no masks, so each region was the whole crop."
    if study.image_methods and not results.facts.volumes:
        yield "The cohort held single planes, so every crop was axial."
    scored = {name: model for name, model in study.models.items() if name in results.choices["models"]}
    used = {name for model in scored.values() for name in model.features}
    yield from (
        f"Features {name}: {_listed(entry.dump())}."
        for name, entry in study.features.items()
        if name in used - set(BASELINES)
    )
    for name, model in scored.items():
        if name not in BASELINES:
            yield f"Model {name}: {_listed(model.dump())}."
    for name in study.stacks.keys() & results.choices["models"].keys():
        members = ", ".join(results.choices["models"][name]["folds"]["r0f0"]["weights"])
        yield f"Model {name} is a sum of the log-odds of {members}, weighted on held-out patients."
    if study.learn_from_ratings and results.tables["nodules"]["ratings"].map(len).any():
        yield "Networks and rating trees learned the readers' ratings, from all rated nodules of the training patients."
    if study.cross_validation > 1 and not all(map(study.is_nested, study.models)):
        yield (
            f"Each classifier's chosen setting was cross-validated in {study.cross_validation} folds of "
            "validation patients, then refitted with them."
        )
    if results.facts.sizes:
        yield "The size baseline is a logistic regression on the logarithm of the diameter."
    for name, score in study.scores.items():
        yield f"The existing score {name} was evaluated unchanged: {_listed(score.dump())}."
    if ACQUISITION in results.choices["models"]:
        yield "The acquisition baseline is a logistic regression on scanner, site and slice thickness."


def _tuning(study: Study) -> str:
    nested = [name for name in study.models if study.is_nested(name)]
    sentences = [
        "Classifiers of tabular features were imputed, scaled and tuned within each fold, by cross-validation over "
        "all its non-test patients on the log loss, and refitted on them."
    ] * bool(nested)
    if len(nested) < len(study.models):
        which = "Classifiers of embeddings" if nested else "Classifiers"
        sentences.append(f"{which} were fitted on training patients, with settings chosen on validation patients.")
    if study.labels.classes != 2:
        return " ".join([*sentences, "The AUC is the mean of each class against the rest."])
    return (
        f"{' '.join(sentences)} A logistic calibration and the threshold, which maximises accuracy at "
        f"{study.positive_share:.0%} positives, were fitted to held-out scores of non-test patients."
    )


def methods(results: Results) -> list[str]:
    study = results.study
    leader = (
        "The leading model was named beforehand."
        if results.model == study.primary
        else "The leading model was chosen within each fold, by its AUC on held-out non-test patients."
    )
    statistics = (
        f"{_tuning(study)} For the AUC, each fold's scores were put on a common scale by their ranks; repeats were "
        f"averaged. Intervals come from {RESAMPLES:,} resamples of patients, shared by all models and repeats, and "
        "allow for the folds sharing training patients. Paired differences were corrected by the max-T method, "
        f"against each baseline and between models as separate families. {leader}"
    )
    software = "Software: " + ", ".join(f"{name} {version}" for name, version in versions().items()) + "."
    return [f"{_labels(results)} {_split(results)}", " ".join(_models(results)), statistics, software]
