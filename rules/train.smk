rule weights:
    """Pretrained weights from the model hub. Local, so that compute nodes need no network."""
    output:
        weights="results/weights/{weights}.safetensors",
    log:
        "results/logs/weights/{weights}.log",
    priority: 100
    localrule: True
    conda:
        "../envs/download.yaml"
    script:
        "../workflow_scripts/weights.py"


rule train_fold:
    """One network on one fold. One thread, so that results do not depend on --cores."""
    input:
        unpack(network_pictures),
        samples=rules.split_study.output.samples,
        start=starting_weights,
    output:
        weights=NETWORK / "weights.safetensors",
        history=NETWORK / "history.parquet",
        scores=NETWORK / "scores.parquet",
        summary=NETWORK / "training.json",
    log:
        "results/logs/train/{study}/{network}/r{repeat}f{fold}.log",
    priority: training_priority
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(training_cost, GPUS),
    params:
        network=lambda wildcards: network_of(wildcards).dump(),
        files=network_pictures,
        seed=setting("seed"),
        leaks=leaks,
        code=code_of("train", lambda wildcards: [network_of(wildcards)], BUILTIN),
    script:
        "../workflow_scripts/train.py"


rule embed_fold:
    """The dense layer's values, from the variant that validated best on this fold."""
    input:
        files=embedding_inputs,
        samples=rules.split_study.output.samples,
    output:
        table=STUDY.embedding("{network}", FOLD),
    log:
        "results/logs/embed/{study}/{network}/r{repeat}f{fold}.log",
    conda:
        "../envs/main.yaml"
    threads: 1
    resources:
        **needs(embedding_cost, GPUS),
    params:
        variants=variants_to_embed,
        leaks=leaks,
        code=code_of("embed"),
    script:
        "../workflow_scripts/embed.py"


rule train:
    input:
        lambda wildcards: [file for study in plan.studies.values() for file in training_files(study)],


rule embed:
    input:
        each_study(rules.embed_fold.output.table, network=lambda study: study.networks),
