import pandas as pd

from nodulelab.evaluation.evaluate import evaluate
from nodulelab.runtime.job import job
from nodulelab.storage.files import read_json, write_table

with job(snakemake):
    given, params = snakemake.input, snakemake.params
    predictions, nodules = pd.read_parquet(given.predictions), pd.read_parquet(given.nodules[0])
    # An external cohort is scored by fixed models, so it has no folds that share training patients.
    overlap = read_json(given.choices)["overlap_covariance"] if given.choices else {}
    for name, table in evaluate(predictions, nodules, params.positive_share, params.seed, overlap).items():
        write_table(table, snakemake.output[name], params.leaks)
