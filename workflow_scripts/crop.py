import pandas as pd

from nodulelab.imaging.cutting import cut_all, shard_of
from nodulelab.runtime.job import job, log

with job(snakemake):
    locations = pd.read_parquet(snakemake.input.locations)
    shard = shard_of(locations, int(snakemake.wildcards.shard), snakemake.params.shards)
    crops = cut_all(shard, **snakemake.params.crop)
    crops.save(snakemake.output.crops)
    log.info("%d crops; %d nodules reach past theirs", len(crops), crops.truncated.sum())
