rule train_fold:
    """One network on one fold. One thread, so that results do not depend on --cores."""
    input:
        unpack(lambda wildcards: picture_files(study_of(wildcards), wildcards.network)),
        samples=rules.split_study.output.samples,
        code=library("train"),
    output:
        weights="results/studies/{study}/networks/{network}/r{repeat}f{fold}/weights.safetensors",
        history="results/studies/{study}/networks/{network}/r{repeat}f{fold}/history.parquet",
        scores="results/studies/{study}/networks/{network}/r{repeat}f{fold}/scores.parquet",
        summary="results/studies/{study}/networks/{network}/r{repeat}f{fold}/training.json",
    params:
        network=lambda wildcards: study_of(wildcards).variants[wildcards.network],
        seed=setting("seed"),
        leaks=leaks,
    log:
        "results/logs/train/{study}/{network}/r{repeat}f{fold}.log",
    conda:
        "../envs/main.yaml"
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
    params:
        candidates=embedding_candidates,
        leaks=leaks,
    log:
        "results/logs/embed/{study}/{network}/r{repeat}f{fold}.log",
    conda:
        "../envs/main.yaml"
    script:
        "../workflow_scripts/embed.py"


rule train:
    input:
        every_training(),


rule embed:
    input:
        each_study(rules.embed_fold.output.table, network=lambda study: study["networks"]),
