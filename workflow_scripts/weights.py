from pathlib import Path

from nodulelab.networks.hub import FILE, fetch_weights
from nodulelab.runtime.job import job

with job(snakemake):
    target = Path(snakemake.output.weights)
    target.write_bytes(fetch_weights(f"\nWithout a network, copy its {FILE} to {target}."))
