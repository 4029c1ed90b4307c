"""The Methods section, from what really ran. Single methods get their words in `descriptions`."""

from collections.abc import Iterator
from importlib.metadata import version

from nodulelab import __version__
from nodulelab.classifiers.settings import INNER_FOLDS
from nodulelab.evaluation.delong import why_no_delong
from nodulelab.evaluation.evaluate import RESAMPLES, SUBGROUP_RESAMPLES
from nodulelab.evaluation.leader import members
from nodulelab.evaluation.matching import CALIPER
from nodulelab.evaluation.settings import ACQUISITION, CHOSEN, SIZE
from nodulelab.evaluation.subgroups import LABEL_RULE, LEAST_PER_CLASS
from nodulelab.features.settings import Radiomics
from nodulelab.reporting.descriptions import describe, settings_text
from nodulelab.reporting.document import Block, Heading, Paragraph, cite, printable, prose
from nodulelab.reporting.phrases import capital, counted, listing, percent, repeated
from nodulelab.reporting.results import Results
from nodulelab.reporting.vocabulary import UNNAMED

PUBLIC = {
    "lidc": f"the public LIDC-IDRI collection {cite('lidc')}",
    "luna16": f"the candidates of the public LUNA16 challenge {cite('luna16')}",
}
COPIES = {"turn90": "turned by 90°", "turn180": "turned by 180°", "mirror": "mirrored"}


def _source(results: Results, name: str) -> str:
    summary, taken = results.summaries[name], results.included(name)
    kind = "CT scans" if summary["volumes"] else "single axial CT patches"
    source = PUBLIC.get(summary["format"], kind) if summary["images"] else "a table of features, without images"
    return (
        f"“{results.words.cohort_name(name)}” ({counted(len(taken), 'nodule')} of "
        f"{counted(taken['patient_id'].nunique(), 'patient')}) came from "
        f"{'a simulation, not from patients' if summary['simulated'] else source}."
    )


def _data(results: Results) -> Iterator[Block]:
    study, reasons = results.study, dict.fromkeys(why for each in results.left_out.values() for why in each.index)
    guidelines = [f"TRIPOD+AI {cite('tripod')}", *[f"CLEAR {cite('clear')}"] * results.is_radiomics]
    yield Heading("data", "Study design and data")
    yield prose(
        "We used existing data to develop and test models that classify lung nodules. The report follows "
        f"{listing(guidelines)}. The cohort {_source(results, study.cohort)}",
        *(f"The external cohort {_source(results, name)}" for name in study.external),
        "Their ids, and any images, showed no overlap with the development cohort." * bool(study.external),
        f"Nodules were left out for these reasons: {'; '.join(map(printable, reasons))}." * bool(len(reasons)),
        f"All {'others' if reasons else 'available nodules'} were used; the software made no sample size calculation.",
    )
    yield Paragraph(
        "setting, dates, eligibility criteria, imaging protocol, ethical approval and consent, and why the sample is "
        "large enough.",
        "authors",
    )


def _outcome(results: Results) -> Iterator[Block]:
    rule, words = results.study.labels, results.words
    yield Heading("outcome", "Reference standard")
    if not words.rated:
        sides = [listing((f"“{word}”" for word in words.label_words(label)), "or") for label in (0, 1)]
        sides = [
            side if name in UNNAMED or name.partition(" or ")[0] in side else f"{side} ({name})"
            for side, name in zip(sides, words.classes.values(), strict=True)
        ]
        yield prose(
            f"The outcome was taken from the column “{words.column(rule.column or 'label')}”, in which {sides[1]} "
            f"counted as positive and {sides[0]} as negative."
        )
    else:
        classes = {
            "benign": "3.5 or more",
            "malignant": "2.5 or more",
            "drop": "more than 3",
        }[rule.rating_3]
        least = f", from at least {rule.min_readers} readers" * (rule.min_readers > 1)
        two = f"A nodule with {classes} was “{words.positive}”, and any other “{words.classes.get(0)}”"
        yield prose(
            f"The outcome was the {rule.statistic} of the readers' malignancy ratings from 1 to 5{least}, which is "
            "opinion, not pathology.",
            f"{two}{'; exactly 3 was left out' * (rule.rating_3 == 'drop')}."
            if rule.classes == 2
            else "Rounded half up, it gave five classes.",
        )
    yield Paragraph("how, when and by whom the outcome was established, and whether they were blinded.", "authors")


def drawn_outlines(results: Results) -> Iterator[str]:
    """A sentence for each cohort whose masks a model drew."""
    for name, summary in results.summaries.items():
        if drawn := summary.get("outlines"):
            yield (
                f"In the cohort “{results.words.cohort_name(name)}”, a model drew the outlines from a point "
                f"in each nodule, in the same way for all classes: it outlined {counted(drawn['drawn'], 'nodule')}, "
                f"and {drawn['failed']:,} got no outline."
            )


def _outlines(results: Results) -> Iterator[Block]:
    drawn = [summary["outlines"] for summary in results.summaries.values() if summary.get("outlines")]
    if not results.cohort["images"] or not (results.study.image_methods or drawn):
        return
    yield Heading("outlines", "Outlines")
    own, readers = results.facts.masks and not results.cohort.get("outlines"), results.most_readers
    given = {None: "one or more outlines", 1: "an outline"}.get(readers, f"up to {readers} outlines")
    yield prose(
        f"Each nodule came with {given}." * own,
        "Nodules were given as points, without outlines, so each region was the whole crop."
        * (not results.facts.masks and not results.cohort.get("outlines")),
        *drawn_outlines(results),
        f"That model is a 3D U-Net, which had been trained on the outlines of LIDC-IDRI {cite('lidc')}; no patient "
        "was outlined by a network that had learned from them." * bool(drawn),
        "Nodules without an outline stayed in the study, with an empty mask and a missing size, or one of 45 mm "
        "if they were too wide for the model." * any(each["failed"] for each in drawn),
        "Where the table gave no diameter, it was the longest axial diameter of the outline." * results.facts.masks,
    )
    if own:
        yield Paragraph("who drew the outlines, with what software, and whether they knew the outcome.", "authors")
    elif drawn:
        yield Paragraph("who placed the points, and whether anyone reviewed or corrected the outlines.", "authors")


def _features(results: Results) -> Iterator[Block]:
    table = results.features
    yield from [Heading("features", "Features")] * bool(results.used_features)
    for name, entry in results.used_features.items():
        values = table[[column for column in table if results.words.feature_set(column) == name]]
        gaps = int(values.isna().to_numpy().sum())
        missing = f"Of its values, {gaps:,} ({percent(gaps / values.size)}) were" if gaps else "No value was"
        yield prose(
            f"The feature set “{name}” ({counted(values.shape[1], 'feature')}) held {describe(entry, results)}.",
            f"{missing} missing.",
        )


def _scheme(results: Results) -> str:
    split, column = results.study.split, results.words.column(results.study.split.column or "")
    scheme = {
        "kfold": f"by stratified {split.folds}-fold cross-validation",
        "holdout": f"on a stratified random {percent(split.test)} of the cohort",
        "given": f"on the nodules that the column “{column}” assigned to testing",
        "by_column": f"on each value of “{column}” in turn, after training on the others",
        "by_date": f"on the nodules whose “{column}” was {split.cutoff} or later, after training on the earlier ones",
    }[split.scheme]
    return scheme + repeated(results.repeats)


def _split(results: Results) -> Iterator[Block]:
    study, nodules = results.study, results.tables["nodules"]
    split, balance = study.split, study.balance
    unit = "series" if results.cohort["images"] and nodules["patient_id"].equals(nodules["scan_id"]) else "patient"
    steps = ["the larger classes were sampled down to the smallest"] * balance.downsample
    whose = "all nodules" if balance.copies_of == "all" else "the positive nodules"
    steps += [f"copies of {whose} were added ({listing(map(COPIES.get, balance.copies))})"] * bool(balance.copies)
    roles = results.splits.query("repeat == 0 and fold == 0")["role"].value_counts()
    yield Heading("split", "Data partition")
    yield prose(
        f"Models were tested {_scheme(results)}.",
        "The split was by row and not by patient, on purpose, so that it leaks: these figures are no valid estimate."
        if split.leaks
        else f"All nodules of a {unit} stayed on one side, and nothing was fitted or chosen on test patients.",
        f"{'In the first split, ' if results.several_fits else 'Of the others, '}{roles.get('train', 0):,} nodules "
        f"served for training and {roles.get('validation', 0):,} for validation."
        if study.needs_validation
        else "",
        f"{'Before the split' if split.leaks else 'In the training part only'}, {listing(steps)}."
        if steps
        else "Classes were not rebalanced.",
    )
    if split.scheme == "given":
        yield Paragraph("how the patients were assigned to the test set.", "authors")


def _network(results: Results, name: str) -> Paragraph:
    variants = list(results.study.networks[name].values())
    values = {key: [each.dump().get(key) for each in variants] for key in variants[0].dump()}
    swept = {key: list(dict.fromkeys(map(str, found))) for key, found in values.items()}
    swept = {key: found for key, found in swept.items() if len(found) > 1}
    return prose(
        f"The network “{results.words.model(name)}” was {describe(variants[0], results)}.",
        f"That was the first of {len(variants)} variants ({settings_text(swept, searched=True)}), among which each "
        "fold's validation patients chose." * bool(swept),
    )


def _classifier(results: Results, name: str) -> str:
    model, networks = results.study.models[name], results.study.networks
    names = sorted(model.features, key=lambda each: each in networks)
    inputs = listing(f"{'the embedding of ' * (each in networks)}“{each}”" for each in names)
    steps = "; ".join(f"({place}) {describe(step, results)}" for place, step in enumerate(model.steps, 1))
    return (
        f"{capital(results.words.the_model(name))} was {describe(model, results)}, with {inputs} as its input."
        + f" Ahead of the classifier, these steps were fitted anew in every training part: {steps}." * bool(steps)
    )


def _stack(results: Results, name: str) -> str:
    stack = capital(results.words.the_model(name))
    parts = [f"“{results.words.model(each)}”" for each in members(results.choices, name)]
    if len(parts) == 1:
        return f"{stack} had {parts[0]} as its only member that could be scored."
    return f"{stack} summed the log-odds of {listing(parts)}, with weights fitted on held-out non-test patients."


def _tuning(results: Results, classifiers: list[str]) -> Iterator[str]:
    study = results.study
    nested = [name for name in classifiers if study.is_nested(name)]
    if classifiers:
        yield "For every classifier, missing values were replaced by the training median and features standardised."
    if nested:
        folds = study.cross_validation if study.cross_validation > 1 else INNER_FOLDS
        yield (
            f"{'Where' if nested == classifiers else 'For classifiers without a network, where'} a setting has several "
            f"values, the one with the lowest calibrated log loss in a nested {folds}-fold cross-validation of all "
            "non-test patients was chosen, and the model was then refitted on them."
        )
    if len(nested) < len(classifiers):
        yield (
            f"{'Classifiers of embeddings' if nested else 'Classifiers'} were fitted on the training patients, with "
            "the settings that gave the highest AUC on the validation patients."
        )
        if study.cross_validation > 1:
            yield f"That choice was cross-validated in {study.cross_validation} parts of them, then refitted with them."


def _leader(results: Results) -> str:
    name = results.words.the_model(results.model)
    if results.model == results.study.primary:
        return f"The study's configuration named {name} as primary."
    if results.model == CHOSEN:
        why = "The primary model could not be scored" if results.study.primary else "No primary model was set"
        return (
            f"{why}: each fold was scored by the candidate with the highest AUC on its held-out non-test patients, "
            "and these scores lead the results."
        )
    return f"As the only candidate, {name} leads the results."


def _models(results: Results) -> Iterator[Block]:
    study, scored = results.study, results.choices["models"]
    classifiers = [name for name in results.own_models if name in study.models]
    classifiers.sort(key=lambda name: name != results.model)
    yield Heading("models", "Model development")
    yield from (_network(results, name) for name in study.networks)
    stacks = [_stack(results, name) for name in study.stacks if name in scored]
    if classifiers or stacks:
        yield prose(*(_classifier(results, name) for name in classifiers), *stacks, *_tuning(results, classifiers))
    rated = study.learn_from_ratings and results.tables["nodules"]["ratings"].map(len).any()
    yield prose(
        "Networks and regression forests learned the readers' ratings, from all rated nodules of the training patients."
        * bool(rated),
        "Each model gives a probability for each class, and the likeliest is its decision."
        if study.labels.classes != 2
        else "Scores were turned into probabilities by a logistic calibration. The decision threshold maximised a "
        f"smoothed accuracy at {percent(study.positive_share)} prevalence. Both were fitted to held-out scores of "
        "non-test patients.",
        f"Further thresholds were set on the same scores for a sensitivity of "
        f"{listing(map(percent, study.evaluation.sensitivities))}." * bool(study.evaluation.sensitivities),
        _leader(results),
    )
    if study.external:
        final = (
            "had been refitted on all development patients"
            if study.is_nested(results.exported_as)
            else "gave the mean probability of its fits"
        )
        yield prose(
            f"External cohorts were scored once by the final models, without any updating or recalibration. The "
            f"leading one {final}.",
            "The thresholds for a sensitivity were the medians of the folds' own."
            * bool(study.evaluation.sensitivities and results.several_fits),
        )


def _comparators(results: Results) -> Iterator[Block]:
    study, words, scored = results.study, results.words, results.choices["models"]
    sentences = [
        f"The baseline “{words.model(name)}” was a logistic regression on "
        f"{describe(study.features[name], results)}{why}."
        for name, why in ((SIZE, ""), (ACQUISITION, "; it shows whether the way of scanning gives the class away"))
        if name in scored and study.models[name].features == [name]
    ]
    sentences += [
        f"{capital(words.the_model(name))} was {describe(score, results)}; its values were evaluated unchanged."
        for name, score in study.scores.items()
    ]
    if sentences:
        yield from (Heading("comparators", "Comparators"), prose(*sentences, "All were tested on the same nodules."))


def _delong(results: Results) -> str:
    tables = [results.table(name, test) for test in results.tests for name in ("comparisons", "patient_comparisons")]
    if any(table["p_delong"].notna().any() for table in tables):
        return (
            f"DeLong's test {cite('delong')} is added, without correction, where fixed models scored one independent "
            "case for each patient."
        )
    reason = why_no_delong(results.tables["predictions"])
    return f"DeLong's test {cite('delong')} was not used, because {reason}." if reason else ""


def _statistics(results: Results) -> Iterator[Block]:
    tables, two = results.tables, results.study.labels.classes == 2
    breakdowns = dict.fromkeys(name for test in results.tests for name in results.table("subgroups", test)["breakdown"])
    named = [results.breakdown(name) for name in breakdowns if name != LABEL_RULE]
    yield Heading("statistics", "Statistical analysis")
    yield prose(
        "The unit of analysis was the nodule, and the primary measure the area under the receiver operating "
        f"characteristic curve (AUC){'' if two else ', averaged over each class against the rest'}.",
        "Scores of different folds were put on one scale by their ranks." * bool(tables["predictions"]["fold"].any()),
        "Repeats were averaged." * (results.repeats > 1),
        f"The 95% confidence intervals (CI) are Wilson intervals {cite('wilson')} for the variance in {RESAMPLES:,} "
        f"bootstrap resamples of patients ({SUBGROUP_RESAMPLES} for subgroups and matched pairs)"
        f"{', widened for the training patients whom the folds share' * results.several_fits}.",
        *(
            [
                "Differences in AUC were paired on the same resamples and tested two-sided at the 5% level. The max-T "
                f"method {cite('max_t')} corrected them for multiplicity, against each baseline and between the other "
                "models as separate families.",
                _delong(results),
            ]
            * bool(len(tables["comparisons"]))
        ),
        "In the analysis per patient, a patient was positive if any nodule was, and got the highest score."
        * any(map(results.has_patient_figures, results.tests)),
    )
    yield prose(
        "Where two classes were needed, a rating of 4 or 5 counted as positive." * (not two),
        "Calibration was assessed by a plot, the Brier score, and "
        f"the calibration slope and intercept {cite('calibration')}, with standard errors clustered by patient. "
        f"Clinical usefulness was assessed by decision curves {cite('decision_curves')}.",
        "To show what a model adds to size, the AUC was also computed among pairs of a positive and a negative nodule "
        f"whose diameters differed by at most {percent(CALIPER)}."
        * any(len(results.table("size_matched", test)) for test in results.tests),
        f"Subgroups by {listing(named)} were exploratory and not corrected; a group needed {LEAST_PER_CLASS} nodules "
        "of each class." * bool(named),
        "As a sensitivity analysis, the same predictions were scored under other rules for the ratings."
        * (LABEL_RULE in breakdowns),
        "A feature's importance was the test AUC lost when its values were shuffled "
        f"{cite('random_forest')}." * bool(len(tables["importance"])),
        f"Saliency maps are integrated gradients {cite('integrated_gradients')} from a blank image, computed with "
        f"Captum {cite('captum')}." * bool(len(tables["saliency"])),
    )


def _software(results: Results) -> Iterator[Block]:
    study = results.study
    radiomics = any(isinstance(entry, Radiomics) for entry in results.used_features.values())
    used = [f"scikit-learn {version('scikit-learn')} {cite('scikit-learn')}"]
    used += [f"PyRadiomics {version('pyradiomics')}"] * radiomics
    used += [f"PyTorch {version('torch')} {cite('torch')}"] * bool(study.networks)
    first = results.trainings[0] if results.trainings else None
    yield Heading("software", "Software")
    yield prose(
        f"The analysis ran in nodulelab {__version__}, a Snakemake workflow {cite('snakemake')}, with {listing(used)}, "
        f"from the random seed {study.seed}.",
        f"Networks were trained on {'the CPU' if first.device == 'cpu' else 'a GPU'}." if first else "",
    )
    if first and first.why_cpu:
        yield Paragraph(f"No GPU was used: {first.why_cpu}.", "note")
    yield Paragraph("where the data, the configuration and the exported model can be had.", "authors")


def methods(results: Results) -> list[Block]:
    parts = (_data, _outcome, _outlines, _features, _split, _models, _comparators, _statistics, _software)
    return [block for part in parts for block in part(results)]
