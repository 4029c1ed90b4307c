import numpy as np

from nodulelab.features.channels import channel_maps
from nodulelab.features.settings import channel
from nodulelab.imaging.crops import ORIGINAL, Crops
from nodulelab.runtime.job import job

with job(snakemake):
    crops, settings = Crops.load(snakemake.input.crops), channel(snakemake.params.settings)
    maps = {copy: channel_maps(crops, settings, copy) for copy in (ORIGINAL, *snakemake.params.copies)}
    np.savez(snakemake.output.maps, allow_pickle=False, nodule_id=crops.nodule_id, **maps)
