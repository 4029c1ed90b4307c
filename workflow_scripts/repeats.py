import pandas as pd

from nodulelab.features.repeats import repeated_table
from nodulelab.features.settings import ImageFeatures, feature_set
from nodulelab.imaging.crops import Crops
from nodulelab.runtime.job import job

with job(snakemake):
    crops, settings = Crops.load(snakemake.input.crops), feature_set(snakemake.params.settings)
    assert isinstance(settings, ImageFeatures)
    locations = pd.read_parquet(snakemake.input.locations)
    by_readers = bool(locations["mask_readers"].notna().any())
    repeated_table(crops, locations, settings, by_readers=by_readers).to_parquet(snakemake.output.table)
