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
        sensitivities=lambda wildcards: study_of(wildcards).evaluation.sensitivities,
        code=code_of("calibrate"),
    script:
        "../workflow_scripts/calibrate.py"


rule evaluate_study:
    """Metrics with intervals, paired differences, calibration, operating points and subgroups."""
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


rule select_external:
    """Which nodules of the external cohorts are tested, and why the others are not."""
    input:
        nodules=of_external(rules.read_cohort.output.nodules),
        checked=rules.check_study.output.facts,
    output:
        selection=STUDY.external.path("selection"),
    log:
        "results/logs/evaluate/{study}/selection.log",
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(file_cost),
    params:
        cohorts=setting("external"),
        labels=setting("labels"),
        keep=setting("keep"),
        leaks=leaks,
        code=code_of("select_external"),
    script:
        "../workflow_scripts/select_external.py"


rule explain_study:
    """Feature importance in the leading classifier, and the coefficients of a leading model that is linear."""
    input:
        choices=rules.calibrate_study.output.choices,
        facts=rules.check_study.output.facts,
        sets=set_files(every_input),
        fits=classifier_files("fits", "final_fit", "final_scores"),
    output:
        **{name: STUDY.path(name) for name in EXPLANATION},
    log:
        "results/logs/explain/{study}.log",
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(file_cost),
    params:
        study=settings_but("preset", "keep", "external", "export", "tsne", "reference"),
        inputs=explained_inputs,
        code=code_of("explain"),
    script:
        "../workflow_scripts/explain.py"


rule attribute_study:
    """Saliency maps of the leading model's network, on test nodules that it got right and wrong."""
    input:
        **rules.calibrate_study.output,
        weights=lambda wildcards: training_files(study_of(wildcards), "weights"),
        pictures=lambda wildcards: flatten([list(each.values()) for each in attributed_pictures(wildcards).values()]),
    output:
        saliency=STUDY.path("saliency"),
    log:
        "results/logs/attribute/{study}.log",
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(search_cost),
    params:
        study=settings_but("preset", "keep", "external", "export", "tsne", "reference"),
        files=attributed_pictures,
        code=code_of("attribute"),
    script:
        "../workflow_scripts/attribute.py"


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
