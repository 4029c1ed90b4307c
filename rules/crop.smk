rule crop_shard:
    """Crops in HU, with their masks, for one share of the scans."""
    input:
        locations=rules.read_cohort.output.locations,
    output:
        crops=COHORT.crops("{crop}", "{shard}"),
    log:
        "results/logs/crop/{cohort}/{crop}/{shard}.log",
    priority: 20
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(cropping_cost),
    params:
        crop=lambda wildcards: plan.crops[wildcards.crop].dump(),
        shards=lambda wildcards: len(plan.shards[wildcards.cohort]),
        needs_masks=lambda wildcards: plan.needs_masks(wildcards.cohort, wildcards.crop),
        code=code_of("crop"),
    script:
        "../workflow_scripts/crop.py"


rule crop:
    input:
        [plan.crop_files(study, method.crop) for study in plan.studies.values() for method in study.image_methods],
