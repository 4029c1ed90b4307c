rule texture_shard:
    """One set of features of the crops: GLCM, GLRLM, radiomics or a user's."""
    input:
        crops=rules.crop_shard.output.crops,
        locations=rules.read_cohort.output.locations,
    output:
        table=COHORT.features("{crop}", "{key}", "{shard}"),
        copies=COHORT.features_of_copies("{crop}", "{key}", "{shard}"),
    log:
        "results/logs/texture/{cohort}/{crop}/{key}/{shard}.log",
    priority: 15
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(feature_cost),
    params:
        settings=lambda wildcards: cached(wildcards).method.dump(),
        copies=lambda wildcards: cached(wildcards).copies,
        code=code_of("texture", lambda wildcards: [cached(wildcards).method], BUILTIN),
    script:
        "../workflow_scripts/texture.py"


rule repeats_shard:
    """The same features under each reader's mask, or else under perturbed masks."""
    input:
        crops=rules.crop_shard.output.crops,
        locations=rules.read_cohort.output.locations,
    output:
        table=COHORT.repeats("{crop}", "{key}", "{shard}"),
    log:
        "results/logs/repeats/{cohort}/{crop}/{key}/{shard}.log",
    priority: 15
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(repeats_cost),
    params:
        settings=lambda wildcards: cached(wildcards).method.dump(),
        code=code_of("repeats", lambda wildcards: [cached(wildcards).method]),
    script:
        "../workflow_scripts/repeats.py"


rule channels_shard:
    """HOG or LBP pictures of the crops and of their copies."""
    input:
        crops=rules.crop_shard.output.crops,
        locations=rules.read_cohort.output.locations,
    output:
        maps=COHORT.channels("{crop}", "{key}", "{shard}"),
    log:
        "results/logs/channels/{cohort}/{crop}/{key}/{shard}.log",
    priority: 20
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(feature_cost),
    params:
        settings=lambda wildcards: cached(wildcards).method.dump(),
        copies=lambda wildcards: cached(wildcards).copies,
        code=code_of("channels"),
    script:
        "../workflow_scripts/channels.py"


rule texture:
    input:
        [list(plan.feature_files(study).values()) for study in plan.studies.values()],


rule channels:
    input:
        [
            list(plan.picture_files(study, each).values())
            for study in plan.studies.values()
            for each in study.variants.values()
        ],
