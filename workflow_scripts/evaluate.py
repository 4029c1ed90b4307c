import pandas as pd

from nodulelab.evaluation.settings import Evaluation
from nodulelab.evaluation.study import evaluate_test
from nodulelab.runtime.job import job
from nodulelab.storage.files import read_json, write_table

with job(snakemake):
    given, settings = snakemake.input, Evaluation(**snakemake.params.settings)
    predictions, nodules = pd.read_parquet(given.predictions), pd.read_parquet(given.nodules[0])
    for name, table in evaluate_test(predictions, nodules, settings, read_json(given.choices)).items():
        write_table(table, snakemake.output[name], settings.leaks)
