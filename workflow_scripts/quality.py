from pathlib import Path

import pandas as pd

from nodulelab.reporting.quality import quality_sheets
from nodulelab.runtime.job import job
from nodulelab.storage.files import read_json

with job(snakemake) as memo:
    nodules, excluded, locations = (
        pd.read_parquet(snakemake.input[name]) for name in ("nodules", "excluded", "locations")
    )
    summary = read_json(snakemake.input.summary)
    sheets = quality_sheets(snakemake.wildcards.cohort, summary, nodules, excluded, locations, snakemake.threads, memo)
    for name, text in sheets._asdict().items():
        Path(snakemake.output[name]).write_text(text, encoding="utf-8")
