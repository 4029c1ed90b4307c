rule calibrate_study:
    """Test predictions of every model, with calibration and thresholds from validation patients."""
    input:
        trainings=lambda wildcards: training_files(study_of(wildcards)),
        networks=lambda wildcards: training_files(study_of(wildcards), "scores"),
        classifiers=classifier_files("scores"),
        code=library("calibrate"),
    output:
        predictions="results/studies/{study}/predictions.parquet",
        choices="results/studies/{study}/choices.json",
    log:
        "results/logs/calibrate/{study}.log",
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(file_cost),
    params:
        networks=network_model_folders,
        classifiers=classifier_folders,
        folds=lambda wildcards: list(study_of(wildcards).folds),
        stacks=setting("stacks"),
        named=lambda wildcards: study_of(wildcards).named_models,
        positive_share=setting("positive_share"),
        leaks=leaks,
    script:
        "../workflow_scripts/calibrate.py"


rule evaluate_study:
    """Metrics with intervals, paired differences, and subgroups."""
    input:
        predictions=rules.calibrate_study.output.predictions,
        nodules=of_cohort(rules.read_cohort.output.nodules),
        code=library("evaluate"),
    output:
        metrics="results/studies/{study}/metrics.parquet",
        comparisons="results/studies/{study}/comparisons.parquet",
        subgroups="results/studies/{study}/subgroups.parquet",
    log:
        "results/logs/evaluate/{study}.log",
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(file_cost),
    params:
        positive_share=setting("positive_share"),
        seed=setting("seed"),
        leaks=leaks,
    script:
        "../workflow_scripts/evaluate.py"


rule explain_study:
    """Feature importance in the best-validating classifier of the most feature sets."""
    input:
        choices=rules.calibrate_study.output.choices,
        tables=rules.classify_model.input.tables,
        fits=classifier_files("fits"),
        code=library("explain"),
    output:
        importance="results/studies/{study}/importance.parquet",
    log:
        "results/logs/explain/{study}.log",
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(file_cost),
    params:
        classifiers=classifier_folders,
        set_counts=feature_set_counts,
        seed=setting("seed"),
        leaks=leaks,
    script:
        "../workflow_scripts/explain.py"


rule project_study:
    """t-SNE of the first fold's test embeddings."""
    input:
        samples=rules.split_study.output.samples,
        embeddings=lambda wildcards: expand(
            rules.embed_fold.output.table, network=study_of(wildcards)["tsne"], repeat=0, fold=0, **wildcards
        ),
        code=library("project"),
    output:
        tsne="results/studies/{study}/tsne.parquet",
    log:
        "results/logs/project/{study}.log",
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(file_cost),
    params:
        tsne=setting("tsne"),
        seed=setting("seed"),
        leaks=leaks,
    script:
        "../workflow_scripts/project.py"


rule evaluate:
    input:
        each_study(rules.evaluate_study.output.metrics),
