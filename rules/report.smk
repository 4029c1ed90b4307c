rule quality_sheet:
    """What was kept and left out of a cohort, and crops with their outlines."""
    input:
        **rules.read_cohort.output,
        code=library("quality", "reporting/templates/*.html"),
    output:
        page=report(
            "results/cohorts/{cohort}/quality.html",
            category="Cohorts",
            labels={"cohort": "{cohort}", "item": "quality control"},
        ),
    log:
        "results/logs/quality/{cohort}.log",
    priority: 50
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(search_cost),
    script:
        "../workflow_scripts/quality.py"


rule report_study:
    """One self-contained page, with its figures as SVG and its tables as CSV."""
    input:
        unpack(report_inputs),
        cohort=of_cohort(rules.read_cohort.output.summary),
        facts=rules.check_study.output.facts,
        choices=rules.calibrate_study.output.choices,
        searches=classifier_files("search"),
        code=library("report", "reporting/templates/*.html"),
    output:
        page=report(
            "results/studies/{study}/report.html",
            category="Study {study}",
            subcategory="Report",
            labels={"item": "report"},
        ),
        figures=report(
            directory("results/studies/{study}/figures"),
            patterns=["{name}.svg"],
            category="Study {study}",
            subcategory="Figures",
            labels={"figure": "{name}"},
        ),
        tables=report(
            directory("results/studies/{study}/tables"),
            patterns=["{name}.csv"],
            category="Study {study}",
            subcategory="Tables",
            labels={"table": "{name}"},
        ),
        headline="results/studies/{study}/headline.txt",
    log:
        "results/logs/report/{study}.log",
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(file_cost),
    params:
        settings=lambda wildcards: study_of(wildcards).settings,
    script:
        "../workflow_scripts/report.py"


rule quality:
    input:
        expand(rules.quality_sheet.output.page, cohort=plan.cohorts),


rule report:
    input:
        each_study(rules.report_study.output.page),
