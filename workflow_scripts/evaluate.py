import pandas as pd

from nodulelab.evaluation.evaluate import evaluate
from nodulelab.runtime.job import job

with job(snakemake):
    predictions, nodules = pd.read_parquet(snakemake.input.predictions), pd.read_parquet(snakemake.input.nodules[0])
    for name, table in evaluate(predictions, nodules, snakemake.params.positive_share, snakemake.params.seed).items():
        table.to_parquet(snakemake.output[name])
