import pandas as pd

from nodulelab.evaluation.settings import Evaluation
from nodulelab.evaluation.study import evaluate_test
from nodulelab.runtime.job import job
from nodulelab.storage.files import write_table
from nodulelab.storage.layout import CohortFiles

with job(snakemake):
    settings, predictions = Evaluation(**snakemake.params.settings), pd.read_parquet(snakemake.input.predictions)
    # Fixed models score these patients, so there are no folds that share training patients.
    tests = {
        str(cohort): evaluate_test(rows, CohortFiles.named(str(cohort)).read("nodules"), settings, {})
        for cohort, rows in predictions.groupby("cohort", sort=False)
    }
    for name, path in snakemake.output.items():
        tables = [test[name].assign(cohort=cohort) for cohort, test in tests.items()]
        write_table(pd.concat(tables, ignore_index=True), path, settings.leaks)
