import pandas as pd

from nodulelab.features.tables import concatenate, stored_table, tabular_features
from nodulelab.runtime.job import job
from nodulelab.sampling.splits import read_fold
from nodulelab.storage.files import read_json

with job(snakemake):
    features, nodules = snakemake.params.features, pd.read_parquet(snakemake.input.nodules[0])
    samples = read_fold(snakemake.input.samples, snakemake.wildcards.repeat, snakemake.wildcards.fold)
    tables = {name: stored_table(files) for name, files in snakemake.params.files.items()}
    tables |= {name: tabular_features(nodules, entry) for name, entry in features.items() if name not in tables}
    if not read_json(snakemake.input.facts)["sizes"]:
        tables["size"] = nodules[["nodule_id"]]
    concatenate(samples, tables, features).to_parquet(snakemake.output.table)
