from nodulelab.features.requirements import Table, check_study
from nodulelab.runtime.job import job
from nodulelab.sampling.settings import Needs
from nodulelab.storage.files import write_json
from nodulelab.storage.layout import CohortFiles

with job(snakemake):
    needs = Needs(**snakemake.params.needs)
    cohort, *external = (Table.read(CohortFiles.named(name), needs.withheld) for name in snakemake.params.cohorts)
    facts = check_study(cohort, external, needs)
    write_json(snakemake.output.facts, facts.dump())
