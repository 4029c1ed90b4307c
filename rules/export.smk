rule export_study:
    """Each model as a folder that `nodulelab predict` takes."""
    input:
        choices=rules.calibrate_study.output.choices,
        metrics=rules.evaluate_study.output.metrics,
        splits=rules.split_study.output.splits,
        facts=rules.check_study.output.facts,
        nodules=of_cohort(rules.read_cohort.output.nodules),
        cohort=of_cohort(rules.read_cohort.output.summary),
        weights=lambda wildcards: training_files(study_of(wildcards), "weights"),
        fits=classifier_files("fits"),
        code=library("export", "reporting/templates/model_card.md"),
    output:
        folder=directory("results/studies/{study}/models"),
    log:
        "results/logs/export/{study}.log",
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(file_cost),
    params:
        models=lambda wildcards: study_of(wildcards).named_models,
        parts=model_parts,
        networks=all_network_folders,
        classifiers=classifier_folders,
        labels=setting("labels"),
        columns=lambda wildcards: study_of(wildcards).needs["columns"],
        leaks=leaks,
    script:
        "../workflow_scripts/export.py"


rule predict_external:
    """The exported models on the study's second cohort."""
    input:
        models=rules.export_study.output.folder,
        nodules=of_cohort(rules.read_cohort.output.nodules, "external"),
        locations=of_cohort(rules.read_cohort.output.locations, "external"),
        cohort=of_cohort(rules.read_cohort.output.summary, "external"),
        code=library("external"),
    output:
        predictions="results/studies/{study}/external/predictions.parquet",
    log:
        "results/logs/external/{study}.log",
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(external_cost, external_gpus),
    params:
        labels=setting("labels"),
        leaks=leaks,
    script:
        "../workflow_scripts/external.py"


use rule evaluate_study as evaluate_external with:
    input:
        predictions=rules.predict_external.output.predictions,
        nodules=of_cohort(rules.read_cohort.output.nodules, "external"),
        code=library("evaluate"),
    output:
        metrics="results/studies/{study}/external/metrics.parquet",
        comparisons="results/studies/{study}/external/comparisons.parquet",
        subgroups="results/studies/{study}/external/subgroups.parquet",
    log:
        "results/logs/evaluate/{study}/external.log",


rule export:
    input:
        expand(
            rules.export_study.output.folder, study=[name for name, study in plan.studies.items() if study["export"]]
        ),
