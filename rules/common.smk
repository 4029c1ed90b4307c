import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(workflow.basedir, "workflow_scripts")))

from nodulelab import fingerprints, locks
from nodulelab.errors import InputError
from nodulelab.job import ERROR_PREFIX
from nodulelab.locations import ENVIRONMENTS, WORKFLOW
from nodulelab.planning.dependencies import library
from nodulelab.planning.plan import Plan, channel_settings, crop_name

# A --configfile stands alone: merged with the default, it could not drop the default's cohorts.
if not workflow.config_settings.configfiles:

    configfile: "config.yaml" if Path("config.yaml").exists() else WORKFLOW / "config.yaml"


if workflow.deployment_settings.conda_prefix is None:
    workflow.deployment_settings.conda_prefix = ENVIRONMENTS

try:
    plan = Plan(config)
except InputError as error:
    sys.exit(f"nodulelab: {error}")

if workflow.is_main_process and not workflow.output_settings.dryrun:
    locks.claim(Path.cwd())
started = time.time()


wildcard_constraints:
    **dict.fromkeys(["cohort", "study", "crop", "key", "network", "model"], r"[^/]+"),
    **dict.fromkeys(["shard", "repeat", "fold"], r"\d+"),


def study_of(wildcards):
    return plan.studies[wildcards.study]


def setting(key):
    return lambda wildcards: study_of(wildcards)[key]


def leaks(wildcards):
    return study_of(wildcards).leaks


def each_study(pattern, **names):
    """A pattern's files over all studies and their folds; `names` give other wildcards' values by study."""
    return [
        file
        for name, study in plan.studies.items()
        for file in each_fold(study, pattern, **{key: list(values(study)) for key, values in names.items()})
    ]


def each_fold(study, pattern, **names):
    files = (expand(pattern, study=study["name"], repeat=r, fold=f, **names) for r, f in study.folds.values())
    return list(dict.fromkeys(file for some in files for file in some))


def of_cohort(pattern, key="cohort"):
    """A file of the study's cohort, or of its external one if it has any."""
    return lambda wildcards: expand(pattern, cohort=study_of(wildcards)[key] or [])


def cohort_source(wildcards):
    return plan.cohorts[wildcards.cohort].get("path") or f"results/simulated/{wildcards.cohort}"


def cohort_settings(wildcards):
    return {key: value for key, value in plan.cohorts[wildcards.cohort].items() if key != "shards"}


def cohort_manifest(wildcards):
    return f"results/cohorts/{wildcards.cohort}/sources.json"


def crop_files(cohort, crop):
    return expand(rules.crop_shard.output.crops, cohort=cohort, crop=crop_name(crop), shard=plan.shards(cohort))


def cached_files(pattern, study, settings):
    """The shards of one feature set or channel."""
    cohort, crop = study["cohort"], crop_name(settings["crop"])
    return expand(pattern, cohort=cohort, crop=crop, key=plan.key(study, settings), shard=plan.shards(cohort))


def feature_files(study):
    return {
        name: [file for pattern in rules.texture_shard.output for file in cached_files(pattern, study, entry)]
        for name, entry in study.used_features.items()
        if "crop" in entry
    }


def picture_files(study, variant):
    """What a network looks at: its crops, and each further channel's maps."""
    network = study.variants[variant]
    maps = channel_settings(network).items()
    return {
        "crops": crop_files(study["cohort"], network["crop"]),
        **{kind: cached_files(rules.channels_shard.output.maps, study, entry) for kind, entry in maps},
    }


def starting_weights(wildcards):
    network = study_of(wildcards).variants[wildcards.network]
    # Ancient: the checksum fixes its content, so fetching it again must not train anything again.
    return [ancient(rules.weights.output.weights)] if network["architecture"] == "pretrained" else []


def network_folders(study, variants, repeat, fold):
    pattern = str(Path(rules.train_fold.output.summary).parent)
    return {
        variant: pattern.format(study=study["name"], network=study.trained_as(variant), repeat=repeat, fold=fold)
        for variant in variants
    }


def training_files(study, output="summary"):
    networks = sorted({study.trained_as(variant) for variant in study.variants})
    return each_fold(study, rules.train_fold.output[output], network=networks)


def every_training():
    return [file for study in plan.studies.values() for file in training_files(study)]


def embedding_candidates(wildcards):
    study = study_of(wildcards)
    variants = study["networks"][wildcards.network]
    folders = network_folders(study, variants, wildcards.repeat, wildcards.fold)
    return {
        name: {"folder": folders[name], "settings": settings, "files": picture_files(study, name)}
        for name, settings in variants.items()
    }


def embedding_inputs(wildcards):
    return sorted(
        {
            file
            for each in embedding_candidates(wildcards).values()
            for file in flatten(
                [f"{each['folder']}/training.json", f"{each['folder']}/weights.safetensors", *each["files"].values()]
            )
        }
    )


def set_files(wildcards):
    """For each feature set that a model of the study uses, the files of one fold."""
    study = study_of(wildcards)
    embeddings = {
        name: expand(rules.embed_fold.output.table, network=name, **wildcards)
        for name in study.used_sets
        if name in study["networks"]
    }
    return embeddings | feature_files(study)


def classifier_files(output):
    return lambda wildcards: expand(
        rules.classify_model.output[output], model=study_of(wildcards)["models"], **wildcards
    )


def classifier_folders(wildcards):
    files = classifier_files("scores")(wildcards)
    return {name: str(Path(file).parent) for name, file in zip(study_of(wildcards)["models"], files)}


def feature_set_counts(wildcards):
    return {name: len(model["features"]) for name, model in study_of(wildcards)["models"].items()}


def folders_by_fold(study, variants):
    return {name: network_folders(study, variants, *fold) for name, fold in study.folds.items()}


def network_model_folders(wildcards):
    study = study_of(wildcards)
    return {name: folders_by_fold(study, variants) for name, variants in study.network_models.items()}


def model_parts(wildcards):
    study = study_of(wildcards)
    return {name: study.parts(name) for name in study.named_models if name not in study["stacks"]}


def all_network_folders(wildcards):
    study = study_of(wildcards)
    return {name: folders_by_fold(study, variants) for name, variants in study["networks"].items()}


def report_inputs(wildcards):
    study = study_of(wildcards)
    own = [
        rules.split_study.output.selection,
        rules.calibrate_study.output.predictions,
        *rules.evaluate_study.output,
        *rules.explain_study.output,
        *rules.project_study.output,
        *(rules.read_cohort.output[name] for name in ("nodules", "excluded", "locations")),
    ]
    external = [*rules.predict_external.output, *rules.evaluate_external.output] if study["external"] else []
    return {
        "tables": expand(own, cohort=study["cohort"], **wildcards),
        "external": expand(external, **wildcards),
        "trainings": training_files(study),
        "histories": training_files(study, "history"),
        "crops": sorted({file for entry in study.pictures for file in crop_files(study["cohort"], entry["crop"])}),
    }


def print_headlines():
    for name in plan.studies:
        headline, page = (Path(rules.report_study.output[key].format(study=name)) for key in ("headline", "page"))
        if headline.exists() and headline.stat().st_mtime >= started:
            print(f"\nStudy {name}\n{headline.read_text(encoding='utf-8')}Report: {page}", file=sys.stderr)


def print_errors():
    """Repeat what this run's failed jobs said, below all that Snakemake prints about them."""
    for path in sorted(Path("results/logs").rglob("*.log")):
        if path.stat().st_mtime >= started:
            _, found, message = path.read_text(encoding="utf-8").partition(ERROR_PREFIX)
            if found:
                print(f"\nnodulelab stopped ({path}):\n{message}", file=sys.stderr)
