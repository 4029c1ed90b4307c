rule concatenate_fold:
    """Every feature set that the study's classifiers use, side by side."""
    input:
        sets=set_files(every_input),
        rows=rules.split_study.output,
        cohort=of_cohort([rules.read_cohort.output.nodules, rules.read_cohort.output.summary]),
        checked=rules.check_study.output.facts,
    output:
        table=STUDY.features(FOLD),
    log:
        "results/logs/concatenate/{study}/r{repeat}f{fold}.log",
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(file_cost),
    params:
        inputs=lambda wildcards: every_input(wildcards).dump(),
        leaks=leaks,
        code=code_of("concatenate"),
    script:
        "../workflow_scripts/concatenate.py"


rule classify_model:
    """One classifier's search and fit, on its own feature sets in every fold."""
    input:
        sets=set_files(model_inputs),
        rows=rules.split_study.output,
        cohort=of_cohort([rules.read_cohort.output.nodules, rules.read_cohort.output.summary]),
        checked=rules.check_study.output.facts,
    output:
        scores=CLASSIFIER.path("scores"),
        search=CLASSIFIER.path("search"),
        final_scores=CLASSIFIER.path("final_scores"),
        kept=CLASSIFIER.path("kept"),
        fits=CLASSIFIER.fits,
        final_fit=CLASSIFIER.final_fit,
    log:
        "results/logs/classify/{study}/{model}.log",
    priority: search_priority
    conda:
        "../envs/main.yaml"
    threads: search_threads
    resources:
        **needs(search_cost),
    params:
        model=lambda wildcards: model_of(wildcards).dump(),
        inputs=lambda wildcards: model_inputs(wildcards).dump(),
        tuning=lambda wildcards: study_of(wildcards).tuning_of(wildcards.model).dump(),
        leaks=leaks,
        code=code_of("classify", lambda wildcards: [model_of(wildcards)]),
    script:
        "../workflow_scripts/classify.py"


rule concatenate:
    input:
        each_study(rules.concatenate_fold.output.table),


rule classify:
    input:
        each_study(rules.classify_model.output.scores, model=lambda study: study.models),
