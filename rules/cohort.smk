rule simulate_cohort:
    """Simulated scans, in the files that real ones come in."""
    input:
        code=library("simulate"),
    output:
        folder=directory("results/simulated/{cohort}"),
    log:
        "results/logs/simulate/{cohort}.log",
    priority: 100
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(simulation_cost),
    params:
        format=lambda wildcards: plan.cohorts[wildcards.cohort]["format"],
        simulate=lambda wildcards: plan.cohorts[wildcards.cohort]["simulate"],
    script:
        "../workflow_scripts/simulate.py"


rule read_cohort:
    """Any format into the same nodule table, with what was left out."""
    input:
        simulated=lambda wildcards: [] if "path" in plan.cohorts[wildcards.cohort] else cohort_source(wildcards),
        code=library("cohort"),
    output:
        nodules="results/cohorts/{cohort}/nodules.parquet",
        excluded="results/cohorts/{cohort}/excluded.parquet",
        readings="results/cohorts/{cohort}/readings.parquet",
        locations="results/cohorts/{cohort}/locations.parquet",
        summary="results/cohorts/{cohort}/cohort.json",
    log:
        "results/logs/cohort/{cohort}.log",
    # Bad input should stop a run before anything trains.
    priority: 100
    conda:
        "../envs/main.yaml"
    threads: 8
    resources:
        **needs(reading_cost),
    params:
        path=cohort_source,
        settings=cohort_settings,
        manifest=cohort_manifest,
        revision=lambda wildcards: fingerprints.revision(cohort_manifest(wildcards)),
    script:
        "../workflow_scripts/cohort.py"


rule cohort:
    input:
        expand(rules.read_cohort.output, cohort=plan.cohorts),
