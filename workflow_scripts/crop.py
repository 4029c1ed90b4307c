import pandas as pd

from nodulelab.imaging.crops import Crops
from nodulelab.imaging.cutting import cut_all, nodule_keys, shard_of
from nodulelab.imaging.settings import Crop
from nodulelab.runtime.job import job, log

with job(snakemake) as memo:
    params, locations = snakemake.params, pd.read_parquet(snakemake.input.locations)
    shard = shard_of(locations, int(snakemake.wildcards.shard), params.shards)
    shard, crop = shard[shard["mask_votes"].notna()] if params.needs_masks else shard, Crop(**params.crop)
    crops = Crops(**memo.arrays(params.crop, nodule_keys(shard), lambda rows: vars(cut_all(shard.iloc[rows], crop))))
    crops.save(snakemake.output.crops)
    log.info("%d crops; %d nodules reach past theirs", len(crops), crops.truncated.sum())
