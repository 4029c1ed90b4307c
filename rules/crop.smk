rule crop_shard:
    """Crops in HU, with their masks, for one share of the scans."""
    input:
        locations=rules.read_cohort.output.locations,
        # Holds the source files' fingerprint: a replaced scan may leave the locations as they were.
        summary=rules.read_cohort.output.summary,
        code=library("crop"),
    output:
        crops="results/cohorts/{cohort}/crops/{crop}/{shard}.npz",
    log:
        "results/logs/crop/{cohort}/{crop}/{shard}.log",
    priority: 20
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(cropping_cost),
    params:
        crop=lambda wildcards: plan.crops[wildcards.crop],
        shards=shard_count,
    script:
        "../workflow_scripts/crop.py"


rule crop:
    input:
        [crop_files(study["cohort"], entry["crop"]) for study in plan.studies.values() for entry in study.pictures],
