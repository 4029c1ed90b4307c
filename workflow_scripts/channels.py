import numpy as np
import pandas as pd

from nodulelab.features.channels import maps_by_copy
from nodulelab.features.settings import channel
from nodulelab.imaging.crops import ORIGINAL, Crops
from nodulelab.imaging.cutting import crop_keys
from nodulelab.runtime.job import job

with job(snakemake) as memo:
    crops, settings = Crops.load(snakemake.input.crops), channel(snakemake.params.settings)
    keys, copies = crop_keys(crops, pd.read_parquet(snakemake.input.locations)), [ORIGINAL, *snakemake.params.copies]
    arrays = memo.arrays(memo.settings, keys, lambda rows: maps_by_copy(crops[rows], settings, copies))
    np.savez(snakemake.output.maps, allow_pickle=False, **arrays)
