import numpy as np

from nodulelab.features.channels import channel_maps
from nodulelab.imaging.crops import ORIGINAL, Crops
from nodulelab.runtime.job import job

with job(snakemake):
    crops, params = Crops.load(snakemake.input.crops), snakemake.params
    maps = {copy: channel_maps(crops, params.settings, copy) for copy in (ORIGINAL, *params.copies)}
    np.savez(snakemake.output.maps, allow_pickle=False, nodule_id=crops.nodule_id, **maps)
