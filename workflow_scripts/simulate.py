from pathlib import Path

from nodulelab.methods import code
from nodulelab.runtime.job import job

with job(snakemake):
    code.load(snakemake.params.simulator)(Path(snakemake.output.folder), **snakemake.params.simulate)
