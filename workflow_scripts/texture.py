import pandas as pd

from nodulelab.features.measuring import feature_table
from nodulelab.features.settings import ImageFeatures, feature_set
from nodulelab.imaging.crops import Crops
from nodulelab.runtime.job import job

with job(snakemake):
    crops, settings = Crops.load(snakemake.input.crops), feature_set(snakemake.params.settings)
    assert isinstance(settings, ImageFeatures)
    locations = pd.read_parquet(snakemake.input.locations) if settings.reach_mm is not None else pd.DataFrame()
    table = feature_table(crops, locations, settings)
    table.to_parquet(snakemake.output.table)
    copies = [feature_table(crops, locations, settings, copy).assign(copy=copy) for copy in snakemake.params.copies]
    pd.concat(copies or [table[:0].assign(copy="")], ignore_index=True).to_parquet(snakemake.output.copies)
