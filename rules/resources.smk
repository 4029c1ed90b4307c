import math

from nodulelab.evaluation.settings import BASELINES
from nodulelab.planning import costs

# A run that is granted GPUs, as by profiles/slurm, gives one to each job that runs a network.
granted = workflow.global_resources.get("gpu")
GPUS = int(bool(granted and granted.value))
# With `--resources gpu=0` jobs keep to the CPU; with no word on GPUs they take one if there is one.
CPU_ONLY = int(granted is not None and granted.value == 0)


def needs(cost, gpu=None):
    """A rule's resources, from a function of its wildcards, input and threads."""
    return {
        "mem_mb": lambda wildcards, input, threads, attempt: costs.on_attempt(
            cost(wildcards, input, threads).megabytes, attempt
        ),
        "runtime": lambda wildcards, input, threads, attempt: costs.on_attempt(
            cost(wildcards, input, threads).minutes, attempt
        ),
    } | ({} if gpu is None else {"gpu": gpu, "cpu_only": CPU_ONLY})


def cohort_size(cohort, in_shards=False):
    return costs.Size.of(CohortFiles.named(cohort).summary, len(plan.shards[cohort]) if in_shards else 1)


def file_cost(wildcards, input, threads):
    return costs.of_files(input)


def search_cost(wildcards, input, threads):
    return costs.of_files(input, base_mb=3000 + 1000 * threads)


def simulation_cost(wildcards, input, threads):
    return costs.Cost(2000, 15 + cohort_of(wildcards).simulation.patients / 20)


def reading_cost(wildcards, input, threads):
    return costs.of_reading(cohort_source(wildcards), threads)


def quality_cost(wildcards, input, threads):
    size = cohort_size(wildcards.cohort)
    return costs.Cost(3000 + 1000 * threads + size.nodules / 100, 15 + size.scans / 6)


def cropping_cost(wildcards, input, threads):
    return costs.of_cropping(cohort_size(wildcards.cohort, in_shards=True), plan.crops[wildcards.crop])


def feature_cost(wildcards, input, threads):
    size = cohort_size(wildcards.cohort, in_shards=True)
    return costs.of_features(size, cached(wildcards).method, 1 + len(cached(wildcards).copies))


def repeats_cost(wildcards, input, threads):
    return costs.of_features(cohort_size(wildcards.cohort, in_shards=True), cached(wildcards).method, copies=5)


def training_cost(wildcards, input, threads):
    study = study_of(wildcards)
    return costs.of_network(cohort_size(study.cohort), network_of(wildcards), 1 + len(study.balance.copies), GPUS, True)


def embedding_cost(wildcards, input, threads):
    study = study_of(wildcards)
    size, copies = cohort_size(study.cohort), 1 + len(study.balance.copies)
    return max(costs.of_network(size, each, copies, GPUS, False) for each in study.networks[wildcards.network].values())


def external_cost(wildcards, input, threads):
    study = study_of(wildcards)
    nodules, scans = (sum(values) for values in zip(*(cohort_size(name)[:2] for name in study.external)))
    return costs.Cost(6000 + nodules / 100, 15 + scans / 6 + nodules * max(5, len(study.split.known_folds)) / 120)


def external_gpus(wildcards):
    return GPUS if study_of(wildcards).networks else 0


def search_threads(wildcards):
    """Only a classifier that is fitted many times over repays its folds' running side by side."""
    return 8 if study_of(wildcards).is_nested(wildcards.model) and wildcards.model not in BASELINES else 1


# Long jobs start first, so that no core is left with one at the end.
def training_priority(wildcards):
    """Between 1 and 3. Among equals the high rates go last, since they may diverge and end early."""
    network = network_of(wildcards)
    return 1 + math.atan(network.epochs * network.seconds_per_image / (1 + network.learning_rate))


def search_priority(wildcards):
    """A model with steps goes before any network, so that a filter which leaves no feature stops the run early."""
    return 10 if model_of(wildcards).steps else model_of(wildcards).slowness
