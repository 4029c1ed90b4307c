import pandas as pd

from nodulelab.features.measuring import feature_table
from nodulelab.features.settings import image_features
from nodulelab.imaging.crops import ORIGINAL, Crops
from nodulelab.imaging.cutting import crop_keys
from nodulelab.runtime.job import job

with job(snakemake) as memo:
    crops, settings = Crops.load(snakemake.input.crops), image_features(snakemake.params.settings)
    locations = pd.read_parquet(snakemake.input.locations)
    keys = crop_keys(crops, locations)
    memo.stop_if_unchanged(keys.tolist())

    def measured(copy: str) -> pd.DataFrame:
        return memo.table(
            [snakemake.params.settings, copy], keys, lambda rows: feature_table(crops[rows], locations, settings, copy)
        )

    table, copies = measured(ORIGINAL), [measured(copy).assign(copy=copy) for copy in snakemake.params.copies]
    table.to_parquet(snakemake.output.table)
    pd.concat(copies or [table[:0].assign(copy="")], ignore_index=True).to_parquet(snakemake.output.copies)
