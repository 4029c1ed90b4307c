from pathlib import Path

import numpy as np
import pandas as pd

from nodulelab.reporting import wording
from nodulelab.reporting.report import write_report
from nodulelab.reporting.results import Results
from nodulelab.runtime.job import job
from nodulelab.storage.files import read_json


def stacked(paths: list[str], column: str, depth: int) -> pd.DataFrame:
    """The files as one table, each row marked with the name of a folder above its file."""
    parts = [pd.read_parquet(path).assign(**{column: Path(path).parents[depth].name}) for path in paths]
    return pd.concat([part for part in parts if len(part)] or [pd.DataFrame()], ignore_index=True)


with job(snakemake):
    given, output = snakemake.input, snakemake.output
    tables = {Path(path).stem: pd.read_parquet(path) for path in given.tables}
    tables |= {f"external_{Path(path).stem}": pd.read_parquet(path) for path in given.external}
    tables |= {"histories": stacked(given.histories, "network", 1), "searches": stacked(given.searches, "model", 0)}
    truncated: dict[str, set[str]] = {}
    for path in given.crops:
        with np.load(path) as crops:
            truncated.setdefault(Path(path).parent.name, set()).update(crops["nodule_id"][crops["truncated"]])
    results = Results(
        settings=snakemake.params.settings,
        cohort=read_json(given.cohort[0]),
        facts=read_json(given.facts),
        choices=read_json(given.choices),
        tables=tables,
        devices=sorted({read_json(path)["device"].upper() for path in given.trainings}),
        truncated=truncated,
    )
    write_report(results, Path(output.page), Path(output.figures), Path(output.tables))
    Path(output.headline).write_text(
        "\n".join([*wording.warnings(results), *wording.finding(results)]) + "\n", encoding="utf-8"
    )
