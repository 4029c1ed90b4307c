rule split_study:
    """Labels, each patient's role in each fold, and the balanced training rows."""
    input:
        nodules=of_cohort(rules.read_cohort.output.nodules),
    output:
        splits=STUDY.path("splits"),
        samples=STUDY.path("samples"),
        development=STUDY.path("development"),
        selection=STUDY.path("selection"),
    log:
        "results/logs/split/{study}.log",
    priority: 90
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(file_cost),
    params:
        settings=lambda wildcards: study_of(wildcards).sampling.dump(),
        code=code_of("split"),
    script:
        "../workflow_scripts/split.py"


checkpoint list_folds:
    """Only for a study with networks that leaves each site out in turn."""
    input:
        splits=rules.split_study.output.splits,
    output:
        folds=STUDY.folder / "folds.json",
    log:
        "results/logs/folds/{study}.log",
    priority: 90
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(file_cost),
    script:
        "../workflow_scripts/folds.py"


rule check_study:
    """Stops early if the cohort lacks what the study's methods need."""
    input:
        cohort=of_cohort([rules.read_cohort.output.nodules, rules.read_cohort.output.summary]),
        external=of_external([rules.read_cohort.output.nodules, rules.read_cohort.output.summary]),
    output:
        facts=STUDY.checks,
    log:
        "results/logs/check/{study}.log",
    priority: 95
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(file_cost),
    params:
        cohorts=lambda wildcards: study_of(wildcards).cohorts,
        needs=lambda wildcards: study_of(wildcards).needs.dump(),
        code=code_of("check"),
    script:
        "../workflow_scripts/check.py"


rule split:
    input:
        each_study(rules.split_study.output.splits),
        each_study(rules.check_study.output.facts),
