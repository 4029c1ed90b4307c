from nodulelab.evaluation.predictions import classifier_folds, gather, network_folds, stack_folds
from nodulelab.runtime.job import job, log
from nodulelab.storage.files import write_json

with job(snakemake):
    params = snakemake.params
    models = {name: network_folds(folders) for name, folders in params.networks.items()}
    for name, folder in params.classifiers.items():
        models[name] = classifier_folds(name, f"{folder}/scores.parquet", params.folds)
    models = {
        name: stack_folds({member: models[member] for member in members}) for name, members in params.stacks.items()
    } | models
    # A stack is the study's declared answer; without one, validation patients choose among all.
    predictions, choices = gather(models, list(params.stacks) or params.named, params.positive_share)
    for name, reason in choices["unscored"].items():
        log.info("%s is not scored: %s", name, reason)
    (predictions if params.leaks else predictions.drop(columns="copy")).to_parquet(snakemake.output.predictions)
    write_json(snakemake.output.choices, choices)
