from pathlib import Path

from nodulelab.runtime.job import job
from nodulelab.simulation import lidc, luna16

with job(snakemake):
    write = {"lidc": lidc.write_cohort, "luna16": luna16.write_cohort}[snakemake.params.format]
    write(Path(snakemake.output.folder), **snakemake.params.simulate)
