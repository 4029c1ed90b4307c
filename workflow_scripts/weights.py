from pathlib import Path

from nodulelab.networks.hub import fetch_weights
from nodulelab.runtime.job import job

with job(snakemake):
    fetch_weights(snakemake.wildcards.weights, Path(snakemake.output.weights))
