import pandas as pd

from nodulelab.evaluation.settings import Evaluation
from nodulelab.evaluation.study import evaluate_test
from nodulelab.runtime.job import job
from nodulelab.storage.files import write_table
from nodulelab.storage.layout import CohortFiles, StudyFiles

with job(snakemake):
    settings, predictions = Evaluation(**snakemake.params.settings), pd.read_parquet(snakemake.input.predictions)
    choices = StudyFiles.named(snakemake.wildcards.study).choices
    tests = {
        str(cohort): evaluate_test(
            rows, CohortFiles.named(str(cohort)).read("nodules"), settings, choices, external=True
        )
        for cohort, rows in predictions.groupby("cohort", sort=False)
    }
    for name, path in snakemake.output.items():
        tables = [test[name].assign(cohort=cohort) for cohort, test in tests.items()]
        write_table(pd.concat(tables, ignore_index=True), path, settings.leaks)
