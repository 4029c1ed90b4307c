rule split_study:
    """Labels, each patient's role in each fold, and the balanced training rows."""
    input:
        nodules=of_cohort(rules.read_cohort.output.nodules),
        code=library("split"),
    output:
        splits="results/studies/{study}/splits.parquet",
        samples="results/studies/{study}/samples.parquet",
        selection="results/studies/{study}/selection.parquet",
    log:
        "results/logs/split/{study}.log",
    priority: 90
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(file_cost),
    params:
        labels=setting("labels"),
        split=setting("split"),
        balance=setting("balance"),
        learn_from_ratings=setting("learn_from_ratings"),
        seed=setting("seed"),
        leaks=leaks,
    script:
        "../workflow_scripts/split.py"


rule check_study:
    """Stops early if the cohort lacks what the study's methods need."""
    input:
        nodules=of_cohort(rules.read_cohort.output.nodules),
        external=of_cohort(rules.read_cohort.output.nodules, "external"),
        code=library("check"),
    output:
        facts="results/studies/{study}/checks.json",
    log:
        "results/logs/check/{study}.log",
    priority: 95
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(file_cost),
    params:
        labels=setting("labels"),
        needs=lambda wildcards: study_of(wildcards).needs,
    script:
        "../workflow_scripts/check.py"


rule split:
    input:
        each_study(rules.split_study.output.splits),
        each_study(rules.check_study.output.facts),
