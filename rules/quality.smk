rule quality_sheet:
    """What was kept and left out of a cohort, and each nodule in three planes. The copy for sharing names no one."""
    input:
        **rules.read_cohort.output,
    output:
        page=COHORT.quality,
        headline=COHORT.headline,
        shared=report(
            COHORT.staged("quality.html"), category="Cohorts", labels={"cohort": "{cohort}", "item": "quality control"}
        ),
    log:
        "results/logs/quality/{cohort}.log",
    priority: 50
    conda:
        "../envs/main.yaml"
    threads: lambda wildcards: min(8, len(plan.shards[wildcards.cohort]))
    resources:
        **needs(quality_cost),
    params:
        code=code_of("quality", data=("reporting/templates/quality.html", "reporting/templates/page.html")),
    script:
        "../workflow_scripts/quality.py"


rule quality:
    input:
        expand(rules.quality_sheet.output.page, cohort=plan.cohorts),
