import numpy as np
import pandas as pd

from nodulelab.features.channels import channel_maps
from nodulelab.features.settings import channel
from nodulelab.imaging.crops import ORIGINAL, Crops
from nodulelab.imaging.cutting import crop_keys
from nodulelab.runtime.job import job

with job(snakemake) as memo:
    crops, settings = Crops.load(snakemake.input.crops), channel(snakemake.params.settings)
    copies = [ORIGINAL, *snakemake.params.copies]
    keys = crop_keys(crops, pd.read_parquet(snakemake.input.locations))
    maps = memo.arrays(
        memo.settings, keys, lambda rows: {copy: channel_maps(crops[rows], settings, copy) for copy in copies}
    )
    np.savez(snakemake.output.maps, allow_pickle=False, nodule_id=crops.nodule_id, **maps)
