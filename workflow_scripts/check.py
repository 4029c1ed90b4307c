from nodulelab.runtime.job import job
from nodulelab.features.requirements import Table, check_study
from nodulelab.sampling.label_settings import Labels
from nodulelab.sampling.settings import Needs
from nodulelab.storage.files import write_json
from nodulelab.storage.layout import CohortFiles

with job(snakemake):
    params = snakemake.params
    cohort, *external = (Table.read(CohortFiles.named(name)) for name in params.cohorts)
    facts = check_study(cohort, external, Needs(**params.needs))
    write_json(snakemake.output.facts, facts.dump())
