rule report_study:
    """One page, and the folder for a journal. Its files are staged, and then published among the user's."""
    input:
        report_inputs,
    output:
        page=report(STUDY.report, category="Study {study}", subcategory="Report", labels={"item": "report"}),
        figures=report(
            directory(STUDY.staged("figures")),
            patterns=["{name}.svg"],
            category="Study {study}",
            subcategory="Figures",
            labels={"figure": "{name}"},
        ),
        tables=report(
            directory(STUDY.staged("tables")),
            patterns=["{name}.csv"],
            category="Study {study}",
            subcategory="Tables",
            labels={"table": "{name}"},
        ),
        headline=STUDY.headline,
        cases=STUDY.cases,
    log:
        "results/logs/report/{study}.log",
    conda:
        "../envs/main.yaml"
    threads: 4
    resources:
        **needs(file_cost),
    params:
        # These two may hold a path or patients' ids, and Snakemake's archive shows a job's parameters.
        study=settings_but("preset", "keep"),
        report=setting("report"),
        code=code_of("report", data=("reporting/templates/*.html",)),
    script:
        "../workflow_scripts/report.py"


rule report:
    input:
        each_study(rules.report_study.output.page),
