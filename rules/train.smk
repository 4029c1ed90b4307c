rule weights:
    """ImageNet weights from the model hub. Local, so that compute nodes need no network."""
    output:
        weights="results/weights/resnet18.safetensors",
    log:
        "results/logs/weights.log",
    localrule: True
    conda:
        "../envs/download.yaml"
    script:
        "../workflow_scripts/weights.py"


rule train_fold:
    """One network on one fold. One thread, so that results do not depend on --cores."""
    input:
        unpack(lambda wildcards: picture_files(study_of(wildcards), wildcards.network)),
        samples=rules.split_study.output.samples,
        start=starting_weights,
        code=library("train"),
    output:
        weights="results/studies/{study}/networks/{network}/r{repeat}f{fold}/weights.safetensors",
        history="results/studies/{study}/networks/{network}/r{repeat}f{fold}/history.parquet",
        scores="results/studies/{study}/networks/{network}/r{repeat}f{fold}/scores.parquet",
        summary="results/studies/{study}/networks/{network}/r{repeat}f{fold}/training.json",
    log:
        "results/logs/train/{study}/{network}/r{repeat}f{fold}.log",
    priority: training_priority
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(training_cost, GPUS),
    params:
        network=lambda wildcards: study_of(wildcards).variants[wildcards.network],
        seed=setting("seed"),
        leaks=leaks,
    script:
        "../workflow_scripts/train.py"


rule embed_fold:
    """The dense layer's values, from the variant that validated best on this fold."""
    input:
        files=embedding_inputs,
        samples=rules.split_study.output.samples,
        code=library("embed"),
    output:
        table="results/studies/{study}/embeddings/{network}/r{repeat}f{fold}.parquet",
    log:
        "results/logs/embed/{study}/{network}/r{repeat}f{fold}.log",
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(embedding_cost, GPUS),
    params:
        candidates=embedding_candidates,
        leaks=leaks,
    script:
        "../workflow_scripts/embed.py"


rule train:
    input:
        every_training(),


rule embed:
    input:
        each_study(rules.embed_fold.output.table, network=lambda study: study["networks"]),
