from pathlib import Path

import pandas as pd

from nodulelab.reporting.quality import quality_sheets
from nodulelab.runtime.job import job
from nodulelab.storage.files import read_json

with job(snakemake):
    tables = (pd.read_parquet(snakemake.input[name]) for name in ("nodules", "excluded", "locations"))
    pages = quality_sheets(snakemake.wildcards.cohort, read_json(snakemake.input.summary), *tables)
    nodules = pd.read_parquet(snakemake.input.nodules)
    Path(snakemake.output.headline).write_text(
        f"{len(nodules):,} nodules of {nodules['patient_id'].nunique():,} patients.\n"
    )
    for path, page in zip((snakemake.output.page, snakemake.output.shared), pages, strict=True):
        Path(path).write_text(page, encoding="utf-8")
