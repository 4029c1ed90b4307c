# The files and settings that rules name, as functions of their wildcards.
from nodulelab.methods import sources
from nodulelab.sampling.folds import Fold
from nodulelab.storage import fingerprints
from nodulelab.storage.files import read_json
from nodulelab.storage.layout import EVALUATION, EXPLANATION, CohortFiles

COHORT, STUDY, FOLD = CohortFiles.named("{cohort}"), StudyFiles.named("{study}"), Fold("{repeat}", "{fold}")
NETWORK, CLASSIFIER = STUDY.network("{network}", FOLD), STUDY.classifier("{model}")


def code_of(script, methods=lambda wildcards: [], data=()):
    """A parameter that changes with the script, the methods that the job uses, and all that those import."""
    path = WORKFLOW / "workflow_scripts" / f"{script}.py"

    def digest(wildcards):
        return sources.digest(path, tuple(name for each in methods(wildcards) for name in each.references), data)

    return digest


def study_of(wildcards):
    return plan.studies[wildcards.study]


def setting(key):
    return lambda wildcards: study_of(wildcards).dump()[key]


def settings_but(*keys):
    """Always without the report's own, so that new wording reruns nothing else."""
    return lambda wildcards: {
        key: value for key, value in study_of(wildcards).dump().items() if key not in (*keys, "report")
    }


def leaks(wildcards):
    return study_of(wildcards).split.leaks


def folds_of(study):
    """Each fold of a network is a job, and where sites are left out, only the cohort knows how many there are."""
    if study.networks and study.split.scheme == "by_column":
        return read_json(checkpoints.list_folds.get(study=study.name).output.folds)
    return study.split.known_folds


def each_fold(study, pattern, **names):
    files = (expand(pattern, study=study.name, repeat=r, fold=f, **names) for r, f in folds_of(study))
    return list(dict.fromkeys(file for some in files for file in some))


def each_study(pattern, **names):
    """A pattern's files over all studies and their folds; `names` give other wildcards' values by study."""
    return lambda wildcards: [
        file
        for study in plan.studies.values()
        for file in each_fold(study, pattern, **{key: list(values(study)) for key, values in names.items()})
    ]


def of_cohort(pattern):
    return lambda wildcards: expand(pattern, cohort=study_of(wildcards).cohort)


def of_external(pattern):
    return lambda wildcards: expand(pattern, cohort=study_of(wildcards).external)


def cohort_of(wildcards):
    return plan.cohorts[wildcards.cohort]


def cohort_source(wildcards):
    return cohort_of(wildcards).path or f"results/simulated/{wildcards.cohort}"


def cached(wildcards):
    return plan.cached[wildcards.key]


def network_of(wildcards):
    return study_of(wildcards).variants[wildcards.network]


def network_pictures(wildcards):
    return plan.picture_files(study_of(wildcards), network_of(wildcards))


def starting_weights(wildcards):
    # Not `ancient`: below an ancient file that is made again, Snakemake overlooks changed settings.
    name = network_of(wildcards).starting_weights
    return [rules.weights.output.weights.format(weights=name)] if name else []


def training_files(study, output="summary"):
    return each_fold(study, rules.train_fold.output[output], network=sorted(set(map(study.trained_as, study.variants))))


def variants_to_embed(wildcards):
    study, fold = study_of(wildcards), Fold(wildcards.repeat, wildcards.fold)
    return {
        name: {
            "folder": str(StudyFiles.named(study.name).network(study.trained_as(name), fold)),
            "settings": variant.dump(),
            "files": plan.picture_files(study, variant),
        }
        for name, variant in study.networks[wildcards.network].items()
    }


def embedding_inputs(wildcards):
    variants = variants_to_embed(wildcards).values()
    trained = [f"{each['folder']}/{name}" for each in variants for name in ("training.json", "weights.safetensors")]
    return sorted({*trained, *flatten([list(each["files"].values()) for each in variants])})


def model_of(wildcards):
    return study_of(wildcards).models[wildcards.model]


def model_inputs(wildcards):
    return plan.inputs(study_of(wildcards), model_of(wildcards).features, model_of(wildcards).needs_repeats)


def every_input(wildcards):
    study = study_of(wildcards)
    return plan.inputs(study, [*study.embedded, *study.used_features])


def set_files(inputs):
    """The shards of some feature sets, and the embeddings among them: of the job's own fold, or of all."""

    def files(wildcards):
        study, wanted = study_of(wildcards), inputs(wildcards)
        networks, pattern = [name for name in wanted.names if name in study.networks], rules.embed_fold.output.table
        own_fold = "fold" in wildcards.keys()
        embeddings = (
            expand(pattern, network=networks, **wildcards) if own_fold else each_fold(study, pattern, network=networks)
        )
        return [*embeddings, *flatten([*wanted.files.values(), *wanted.repeats.values()])]

    return files


def classifier_files(*outputs):
    return lambda wildcards: expand(
        [rules.classify_model.output[name] for name in outputs], model=study_of(wildcards).models, **wildcards
    )


def explained_inputs(wildcards):
    study = study_of(wildcards)
    return {name: plan.inputs(study, model.features).dump() for name, model in study.models.items()}


def attributed_pictures(wildcards):
    study = study_of(wildcards)
    return {name: plan.picture_files(study, variant) for name, variant in study.variants.items()}


def report_inputs(wildcards):
    study = study_of(wildcards)
    own = [
        rules.split_study.output.selection,
        *rules.calibrate_study.output,
        *rules.check_study.output,
        *rules.evaluate_study.output,
        *rules.explain_study.output,
        *rules.project_study.output,
        *(rules.attribute_study.output if study.networks else []),
        *([*rules.predict_external.output, *rules.evaluate_external.output] if study.external else []),
        *(rules.select_external.output if study.external else []),
    ]
    return [
        *expand(own, **wildcards),
        *expand(list(rules.read_cohort.output), cohort=study.cohorts),
        *expand(rules.concatenate_fold.output.table, repeat=0, fold=0, **wildcards),
        *classifier_files("search", "kept")(wildcards),
        *training_files(study),
        *training_files(study, "history"),
        *sorted({file for method in study.image_methods for file in plan.crop_files(study, method.crop)}),
    ]
