import pandas as pd

from nodulelab.features.repeats import repeated_table
from nodulelab.features.settings import image_features
from nodulelab.imaging.crops import Crops
from nodulelab.imaging.cutting import crop_keys
from nodulelab.runtime.job import job

with job(snakemake) as memo:
    crops, settings = Crops.load(snakemake.input.crops), image_features(snakemake.params.settings)
    locations = pd.read_parquet(snakemake.input.locations)
    by_readers = bool(locations["mask_readers"].notna().any())
    keys = crop_keys(crops, locations)
    memo.stop_if_unchanged(keys.tolist(), by_readers)
    table = memo.table(
        [memo.settings, by_readers], keys, lambda rows: repeated_table(crops[rows], locations, settings, by_readers)
    )
    table.to_parquet(snakemake.output.table)
