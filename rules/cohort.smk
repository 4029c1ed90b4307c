rule simulate_cohort:
    """Simulated scans, in the files that real ones come in."""
    input:
        since=provenance.RECORDED_SINCE,
    output:
        folder=directory("results/simulated/{cohort}"),
    log:
        "results/logs/simulate/{cohort}.log",
    priority: 100
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(simulation_cost),
    params:
        simulator=lambda wildcards: cohort_of(wildcards).simulated_by,
        simulate=lambda wildcards: cohort_of(wildcards).simulation.dump(),
        code=lambda wildcards: sources.digest(
            WORKFLOW / "workflow_scripts/simulate.py", (cohort_of(wildcards).simulated_by,)
        ),
    script:
        "../workflow_scripts/simulate.py"


rule read_cohort:
    """Any format into the same nodule table, with outlines for points. Its priority lets bad input stop a run early."""
    input:
        simulated=lambda wildcards: [] if cohort_of(wildcards).path else cohort_source(wildcards),
        since=provenance.RECORDED_SINCE,
    output:
        nodules=COHORT.path("nodules"),
        excluded=COHORT.path("excluded"),
        readings=COHORT.path("readings"),
        locations=COHORT.path("locations"),
        summary=COHORT.summary,
    log:
        "results/logs/cohort/{cohort}.log",
    priority: 100
    conda:
        "../envs/main.yaml"
    threads: 8
    resources:
        **needs(reading_cost),
    params:
        path=cohort_source,
        settings=lambda wildcards: cohort_of(wildcards).dump() | {"shards": None},
        revision=lambda wildcards: fingerprints.revision(CohortFiles.named(wildcards.cohort)),
        additions=lambda wildcards: plan.additions(wildcards.cohort).dump(),
        code=code_of("cohort", lambda wildcards: [cohort_of(wildcards), plan.additions(wildcards.cohort)], BUILTIN),
        scoring_code=lambda wildcards: sources.digest(
            WORKFLOW / "workflow_scripts/cohort.py", plan.additions(wildcards.cohort).scoring_references
        ),
    script:
        "../workflow_scripts/cohort.py"


rule cohort:
    input:
        expand(rules.read_cohort.output, cohort=plan.cohorts),


rule outline:
    """Outlines are drawn while the cohort is read, since its sizes follow from them."""
    input:
        rules.cohort.input,
