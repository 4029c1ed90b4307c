import pandas as pd

from nodulelab.runtime.job import job, log
from nodulelab.sampling.settings import Sampling
from nodulelab.sampling.study import study_tables
from nodulelab.storage.files import write_table

with job(snakemake):
    settings = Sampling(**snakemake.params.settings)
    tables = study_tables(pd.read_parquet(snakemake.input.nodules[0]), settings)
    for reason, count in tables["selection"]["reason"].value_counts().items():
        log.info("Left out, %s: %d", reason, count)
    labels = tables["splits"].drop_duplicates("nodule_id")["label"]
    log.info("Nodules by class: %s", labels.value_counts().sort_index().to_dict())
    for name, table in tables.items():
        write_table(table, snakemake.output[name], settings.split.leaks)
