from pathlib import Path

from nodulelab.builtin.additions import outline_summary, with_additions
from nodulelab.cohorts.cohort import read_cohort
from nodulelab.cohorts.settings import Additions, cohort_format
from nodulelab.features.requirements import Table, usable_columns
from nodulelab.runtime.job import job, log
from nodulelab.storage.files import write_json
from nodulelab.storage.fingerprints import Reading
from nodulelab.storage.layout import CohortFiles

with job(snakemake) as memo:
    params, files = snakemake.params, CohortFiles.named(snakemake.wildcards.cohort)
    settings, reading = cohort_format(params.settings), Reading(params.path)
    cohort = read_cohort(Path(params.path), settings, threads=snakemake.threads, memo=memo)
    cohort = with_additions(cohort, Additions(**params.additions), snakemake.threads, params.scoring_code)
    for name in ("nodules", "excluded", "readings", "locations"):
        getattr(cohort, name).to_parquet(files.path(name), index=False)
    usable = usable_columns(Table(cohort.nodules, cohort.own_columns, cohort.unreadable_columns))
    if passed_over := sorted(set(cohort.own_columns) - set(usable)):
        log.info("Free text or readers' scores, and so no features: %s", ", ".join(passed_over[:20]))
    reading.record(files, params.revision, cohort.watched)
    write_json(
        files.summary,
        {
            "format": settings.format,
            "simulated": settings.simulation is not None,
            "images": settings.has_images,
            "volumes": settings.has_volumes,
            "nodules": len(cohort.nodules),
            "scans": cohort.locations["source"].nunique() if settings.has_volumes else 1,
            "outlines": outline_summary(cohort.nodules),
            "notes": cohort.notes,
            "details": cohort.details,
            "conventions": settings.conventions(),
            "aliases": cohort.aliases,
            "headings": cohort.headings,
            "own_columns": usable,
            "unreadable_columns": cohort.unreadable_columns,
        },
    )
