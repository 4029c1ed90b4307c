from pathlib import Path

from nodulelab.job import job
from nodulelab.networks.hub import fetch_weights

with job(snakemake):
    fetch_weights(Path(snakemake.output.weights))
