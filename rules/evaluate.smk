rule calibrate_study:
    """Test predictions of every model, with calibration and thresholds that saw no test patient."""
    input:
        trainings=lambda wildcards: training_files(study_of(wildcards)),
        networks=lambda wildcards: training_files(study_of(wildcards), "scores"),
        classifiers=classifier_files("scores"),
        splits=rules.split_study.output.splits,
        nodules=of_cohort(rules.read_cohort.output.nodules),
    output:
        predictions=STUDY.path("predictions"),
        choices=STUDY.choices_file,
    log:
        "results/logs/calibrate/{study}.log",
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(file_cost),
    params:
        study=settings_but("external", "export", "tsne", "reference"),
        code=code_of("calibrate"),
    script:
        "../workflow_scripts/calibrate.py"


rule evaluate_study:
    """Metrics with intervals, paired differences, and subgroups."""
    input:
        predictions=rules.calibrate_study.output.predictions,
        choices=rules.calibrate_study.output.choices,
        nodules=of_cohort(rules.read_cohort.output.nodules),
    output:
        **{name: STUDY.path(name) for name in EVALUATION},
    log:
        "results/logs/evaluate/{study}.log",
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(file_cost),
    params:
        settings=lambda wildcards: study_of(wildcards).evaluation.dump(),
        code=code_of("evaluate"),
    script:
        "../workflow_scripts/evaluate.py"


rule explain_study:
    """Feature importance in the leading classifier, or else in the best one of the most feature sets."""
    input:
        choices=rules.calibrate_study.output.choices,
        sets=set_files(every_input),
        fits=classifier_files("fits"),
    output:
        importance=STUDY.path("importance"),
    log:
        "results/logs/explain/{study}.log",
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(file_cost),
    params:
        models=lambda wildcards: {name: model.dump() for name, model in explained_models(wildcards).items()},
        inputs=lambda wildcards: {
            name: plan.inputs(study_of(wildcards), model.features).dump()
            for name, model in explained_models(wildcards).items()
        },
        seed=setting("seed"),
        leaks=leaks,
        code=code_of("explain"),
    script:
        "../workflow_scripts/explain.py"


rule project_study:
    """t-SNE of the first fold's test embeddings."""
    input:
        samples=rules.split_study.output.samples,
        embeddings=lambda wildcards: expand(
            rules.embed_fold.output.table, network=study_of(wildcards).tsne, repeat=0, fold=0, **wildcards
        ),
    output:
        tsne=STUDY.path("tsne"),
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
        code=code_of("project"),
    script:
        "../workflow_scripts/project.py"


rule evaluate:
    input:
        each_study(rules.evaluate_study.output.metrics),
