import pandas as pd

from nodulelab.guards.errors import stop_on
from nodulelab.runtime.job import job
from nodulelab.sampling.labels import size_is_known, taken
from nodulelab.sampling.requirements import external_problems, size_problems, unmet_needs
from nodulelab.storage.files import write_json

with job(snakemake):
    rule, needs = snakemake.params.labels, snakemake.params.needs
    cohort = pd.read_parquet(snakemake.input.nodules[0])
    nodules = taken(cohort, rule)
    problems = unmet_needs(nodules, needs) + size_problems(nodules, needs)
    for path in snakemake.input.external:
        problems += external_problems(cohort, pd.read_parquet(path), rule, needs)
    stop_on(problems)
    write_json(
        snakemake.output.facts,
        {
            "sizes": size_is_known(nodules),
            "masks": bool(nodules["has_mask"].all()),
            "volumes": bool(nodules["has_volume"].any()),
        },
    )
