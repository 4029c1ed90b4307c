from pathlib import Path

from nodulelab.cohorts.cohort import read_cohort
from nodulelab.runtime.job import job
from nodulelab.storage import fingerprints
from nodulelab.storage.files import write_json

with job(snakemake):
    params = snakemake.params
    cohort = read_cohort(Path(params.path), params.settings, threads=snakemake.threads)
    for name in ("nodules", "excluded", "readings", "locations"):
        getattr(cohort, name).to_parquet(snakemake.output[name], index=False)
    sources = fingerprints.record(params.manifest, params.revision, cohort.watched)
    write_json(
        snakemake.output.summary,
        {
            "format": params.settings["format"],
            "simulated": "simulate" in params.settings,
            "nodules": len(cohort.nodules),
            "scans": cohort.locations["source"].nunique() if cohort.nodules["has_volume"].any() else 1,
            "notes": cohort.notes,
            "fingerprint": sources,
        },
    )
