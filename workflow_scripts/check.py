from nodulelab.runtime.job import job
from nodulelab.features.requirements import Table, check_study
from nodulelab.sampling.settings import Labels, Needs
from nodulelab.storage.files import write_json
from nodulelab.storage.layout import CohortFiles

with job(snakemake):
    params = snakemake.params
    cohort, *external = (Table.read(CohortFiles.named(name)) for name in params.cohorts)
    facts = check_study(cohort, external, Labels(**params.labels), Needs(**params.needs))
    write_json(snakemake.output.facts, facts.dump())
