import pandas as pd

from nodulelab.runtime.job import job
from nodulelab.sampling.labels import select
from nodulelab.storage.files import write_table

with job(snakemake):
    params, columns = snakemake.params, ["nodule_id", "patient_id", "label", "reason"]
    tables = [
        select(pd.read_parquet(path), params.labels, params.keep, external=True)[columns].assign(cohort=name)
        for name, path in zip(params.cohorts, snakemake.input.nodules, strict=True)
    ]
    selection = pd.concat(tables, ignore_index=True).astype({"label": "Int64"})
    write_table(selection, snakemake.output.selection, params.leaks)
