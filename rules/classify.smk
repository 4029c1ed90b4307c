rule concatenate_fold:
    """Every feature set that the study's classifiers use, side by side."""
    input:
        sets=lambda wildcards: flatten(list(set_files(wildcards).values())),
        samples=rules.split_study.output.samples,
        nodules=of_cohort(rules.read_cohort.output.nodules),
        facts=rules.check_study.output.facts,
        code=library("concatenate"),
    output:
        table="results/studies/{study}/features/r{repeat}f{fold}.parquet",
    log:
        "results/logs/concatenate/{study}/r{repeat}f{fold}.log",
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(file_cost),
    params:
        files=set_files,
        features=lambda wildcards: study_of(wildcards).used_features,
        leaks=leaks,
    script:
        "../workflow_scripts/concatenate.py"


rule classify_model:
    """One classifier's search and fit, on every fold."""
    input:
        tables=lambda wildcards: each_fold(study_of(wildcards), rules.concatenate_fold.output.table),
        code=library("classify"),
    output:
        scores="results/studies/{study}/classifiers/{model}/scores.parquet",
        search="results/studies/{study}/classifiers/{model}/search.parquet",
        fits="results/studies/{study}/classifiers/{model}/fits.skops",
    log:
        "results/logs/classify/{study}/{model}.log",
    priority: search_priority
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(search_cost),
    params:
        model=lambda wildcards: study_of(wildcards)["models"][wildcards.model],
        cross_validation=setting("cross_validation"),
        seed=setting("seed"),
        leaks=leaks,
    script:
        "../workflow_scripts/classify.py"


rule concatenate:
    input:
        each_study(rules.concatenate_fold.output.table),


rule classify:
    input:
        each_study(rules.classify_model.output.scores, model=lambda study: study["models"]),
