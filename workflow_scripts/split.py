import pandas as pd

from nodulelab.runtime.job import job, log
from nodulelab.sampling.labels import select
from nodulelab.sampling.ratings import with_ratings
from nodulelab.sampling.splits import make_splits

with job(snakemake):
    params = snakemake.params
    nodules = pd.read_parquet(snakemake.input.nodules[0])
    selection = select(nodules, params.labels)
    for reason, count in selection["reason"].value_counts().items():
        log.info("Left out, %s: %d", reason, count)
    taken = selection[selection["reason"].isna()]
    splits, samples = make_splits(taken, params.labels["classes"], params.split, params.balance, params.seed)
    log.info("Nodules by class: %s", taken["label"].astype(int).value_counts().sort_index().to_dict())
    selection = selection[["nodule_id", "patient_id", "label", "reason"]].astype({"label": "Int64"})
    selection.to_parquet(snakemake.output.selection)
    splits.to_parquet(snakemake.output.splits)
    if params.learn_from_ratings:
        samples = with_ratings(samples, nodules, params.labels["rating_3"])
    samples.to_parquet(snakemake.output.samples)
