from pathlib import Path

import pandas as pd

from nodulelab.reporting.quality import quality_sheet
from nodulelab.runtime.job import job
from nodulelab.storage.files import read_json

with job(snakemake):
    tables = (pd.read_parquet(snakemake.input[name]) for name in ("nodules", "excluded", "locations"))
    page = quality_sheet(snakemake.wildcards.cohort, read_json(snakemake.input.summary), *tables)
    Path(snakemake.output.page).write_text(page, encoding="utf-8")
