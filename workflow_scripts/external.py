from pathlib import Path

import pandas as pd

from nodulelab.guards.errors import InputError
from nodulelab.models.folder import open_model
from nodulelab.models.predict import as_in_training, unscorable
from nodulelab.models.scoring import score
from nodulelab.runtime.job import job, log
from nodulelab.sampling.labels import taken

with job(snakemake):
    if snakemake.resources.gpu:
        from nodulelab.networks.devices import prepare_device

        prepare_device(snakemake.threads, snakemake.resources.gpu)
    nodules = taken(pd.read_parquet(snakemake.input.nodules[0]), snakemake.params.labels).reset_index(drop=True)
    models = []
    for model in map(open_model, sorted(Path(snakemake.input.models).glob("[!.]*"))):
        # Every model is tested on the same nodules, or not at all.
        if reasons := set(unscorable(model, nodules)) - {""}:
            log.warning("%s is not tested externally: %s", model["model"], min(reasons))
        else:
            models.append(model)
            nodules = as_in_training(model, nodules)
    if not models:
        raise InputError("No model of the study can score the external cohort.")
    scores = score(models, nodules, pd.read_parquet(snakemake.input.locations[0]), snakemake.threads)
    predictions = [
        nodules[["nodule_id", "patient_id", "label"]]
        .assign(model=model["model"], repeat=0, fold=0)
        .join(table[["score", "predicted"]])
        for model, table in zip(models, scores, strict=True)
    ]
    pd.concat(predictions, ignore_index=True).to_parquet(snakemake.output.predictions)
