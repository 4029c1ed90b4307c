rule texture_shard:
    """One set of hand-made features: GLCM, GLRLM or radiomics."""
    input:
        crops=rules.crop_shard.output.crops,
        code=library("texture"),
    output:
        table="results/cohorts/{cohort}/features/{crop}/{key}/{shard}.parquet",
        # pandas skips folders that start with an underscore, so the set's folder opens as one table.
        copies="results/cohorts/{cohort}/features/{crop}/{key}/_copies/{shard}.parquet",
    log:
        "results/logs/texture/{cohort}/{crop}/{key}/{shard}.log",
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(feature_cost),
    params:
        settings=lambda wildcards: plan.cached[wildcards.key][0],
        copies=lambda wildcards: plan.cached[wildcards.key][1],
        shards=shard_count,
    script:
        "../workflow_scripts/texture.py"


rule channels_shard:
    """HOG or LBP pictures of the crops and of their copies."""
    input:
        crops=rules.crop_shard.output.crops,
        code=library("channels"),
    output:
        maps="results/cohorts/{cohort}/channels/{crop}/{key}/{shard}.npz",
    log:
        "results/logs/channels/{cohort}/{crop}/{key}/{shard}.log",
    priority: 20
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(feature_cost),
    params:
        settings=lambda wildcards: plan.cached[wildcards.key][0],
        copies=lambda wildcards: plan.cached[wildcards.key][1],
    script:
        "../workflow_scripts/channels.py"


rule texture:
    input:
        [list(feature_files(study).values()) for study in plan.studies.values()],


rule channels:
    input:
        [list(picture_files(study, name).values()) for study in plan.studies.values() for name in study.variants],
