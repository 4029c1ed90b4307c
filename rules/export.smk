rule export_study:
    """Each model as a folder that `nodulelab predict` takes. Users keep files in models/, so it is no output."""
    input:
        choices=rules.calibrate_study.output.choices,
        metrics=rules.evaluate_study.output.metrics,
        splits=rules.split_study.output.splits,
        facts=rules.check_study.output.facts,
        cohort=of_cohort([rules.read_cohort.output.nodules, rules.read_cohort.output.summary]),
        weights=lambda wildcards: training_files(study_of(wildcards), "weights"),
        fits=classifier_files("fits", "final_fit", "final_scores"),
    output:
        exported=STUDY.exported,
    log:
        "results/logs/export/{study}.log",
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(file_cost),
    params:
        study=settings_but("external", "tsne", "reference"),
        code=code_of("export", data=("reporting/templates/model_card.md",)),
    script:
        "../workflow_scripts/export.py"


rule predict_external:
    """The exported models on the study's external cohorts."""
    input:
        exported=rules.export_study.output.exported,
        choices=rules.calibrate_study.output.choices,
        nodules=of_external(rules.read_cohort.output.nodules),
        locations=of_external(rules.read_cohort.output.locations),
        cohort=of_external(rules.read_cohort.output.summary),
    output:
        predictions=STUDY.external.path("predictions"),
        features=STUDY.external.path("features"),
    log:
        "results/logs/external/{study}.log",
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(external_cost, external_gpus),
    params:
        study=settings_but("tsne", "reference"),
        code=code_of("external", lambda wildcards: study_of(wildcards).image_methods, BUILTIN),
    script:
        "../workflow_scripts/external.py"


rule evaluate_external:
    """The same figures for each external cohort."""
    input:
        predictions=rules.predict_external.output.predictions,
        choices=rules.calibrate_study.output.choices,
        nodules=of_external(rules.read_cohort.output.nodules),
    output:
        **{name: STUDY.external.path(name) for name in EVALUATION},
    log:
        "results/logs/evaluate/{study}/external.log",
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(file_cost),
    params:
        settings=lambda wildcards: study_of(wildcards).evaluation.dump(),
        code=code_of("evaluate_external"),
    script:
        "../workflow_scripts/evaluate_external.py"


rule export:
    input:
        expand(rules.export_study.output.exported, study=[name for name, study in plan.studies.items() if study.export]),


rule external:
    input:
        expand(
            rules.predict_external.output.predictions,
            study=[name for name, study in plan.studies.items() if study.external],
        ),
