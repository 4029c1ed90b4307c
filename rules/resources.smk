import math

from nodulelab.planning import costs

# A run that is granted GPUs, as by profiles/slurm, gives one to each job that runs a network.
granted = workflow.global_resources.get("gpu")
GPUS = int(bool(granted and granted.value))


def needs(cost, gpu=None):
    """A rule's resources, from a function of its wildcards, input and threads."""
    return {
        "mem_mb": lambda wildcards, input, threads, attempt: costs.on_attempt(
            cost(wildcards, input, threads).megabytes, attempt
        ),
        "runtime": lambda wildcards, input, threads, attempt: costs.on_attempt(
            cost(wildcards, input, threads).minutes, attempt
        ),
    } | ({} if gpu is None else {"gpu": gpu})


def cohort_size(cohort, in_shards=False):
    summary = rules.read_cohort.output.summary.format(cohort=cohort)
    return costs.Size.of(summary, len(plan.shards(cohort)) if in_shards else 1)


def file_cost(wildcards, input, threads):
    return costs.of_files(input)


def search_cost(wildcards, input, threads):
    return costs.of_files(input, base_mb=4000)


def simulation_cost(wildcards, input, threads):
    return costs.Cost(2000, 15 + plan.cohorts[wildcards.cohort]["simulate"]["patients"] / 20)


def reading_cost(wildcards, input, threads):
    return costs.of_reading(cohort_source(wildcards), threads)


def cropping_cost(wildcards, input, threads):
    return costs.of_cropping(cohort_size(wildcards.cohort, in_shards=True), plan.crops[wildcards.crop])


def feature_cost(wildcards, input, threads):
    settings, copies = plan.cached[wildcards.key]
    return costs.of_features(cohort_size(wildcards.cohort, in_shards=True), settings, 1 + len(copies))


def training_cost(wildcards, input, threads):
    study = study_of(wildcards)
    copies = 1 + len(study["balance"]["copies"])
    return costs.of_network(cohort_size(study["cohort"]), study.variants[wildcards.network], copies, GPUS, True)


def embedding_cost(wildcards, input, threads):
    study = study_of(wildcards)
    size, copies = cohort_size(study["cohort"]), 1 + len(study["balance"]["copies"])
    variants = study["networks"][wildcards.network].values()
    return max(costs.of_network(size, variant, copies, GPUS, False) for variant in variants)


def external_cost(wildcards, input, threads):
    study = study_of(wildcards)
    size = cohort_size(study["external"])
    return costs.Cost(6000 + size.nodules / 100, 15 + size.scans / 6 + size.nodules * len(study.folds) / 120)


def external_gpus(wildcards):
    return GPUS if study_of(wildcards)["networks"] else 0


# Long jobs start first, so that no core is left with one at the end.
def training_priority(wildcards):
    """Between 1 and 3. Among equals the high rates go last, since they may diverge and end early."""
    network = study_of(wildcards).variants[wildcards.network]
    return 1 + math.atan(network["epochs"] * costs.seconds_per_image(network) / (1 + network["learning_rate"]))


def search_priority(wildcards):
    model = study_of(wildcards)["models"][wildcards.model]
    return 0.8 if "n_estimators" in model else 0.4 if "gamma" in model else 0
