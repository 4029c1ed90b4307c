from pathlib import Path

import pandas as pd

from nodulelab.features.catalogue import feature_table
from nodulelab.imaging.crops import Crops
from nodulelab.runtime.job import job

with job(snakemake):
    crops, settings = Crops.load(snakemake.input.crops), snakemake.params.settings
    table = feature_table(crops, settings)
    table.to_parquet(snakemake.output.table)
    copies = [feature_table(crops, settings, copy).assign(copy=copy) for copy in snakemake.params.copies]
    pd.concat(copies or [table[:0].assign(copy="")], ignore_index=True).to_parquet(snakemake.output.copies)
    # The folder opens as one table, so an earlier run's further shards would repeat rows.
    for path in Path(snakemake.output.table).parent.rglob("[0-9]*.parquet"):
        if path.stem.isdigit() and int(path.stem) >= snakemake.params.shards:
            path.unlink(missing_ok=True)
