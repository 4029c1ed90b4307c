# The files and folders that rules name, as functions of their wildcards.
from nodulelab.planning.plan import channel_settings, crop_name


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


def shard_count(wildcards):
    return plan.cohorts[wildcards.cohort]["shards"]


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
