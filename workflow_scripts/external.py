from nodulelab.models.external import external_tables
from nodulelab.planning.study import Study
from nodulelab.runtime.job import granted_gpus, job
from nodulelab.storage.files import write_table

with job(snakemake) as memo:
    study = Study.model_validate(snakemake.params.study)
    for name, table in external_tables(study, snakemake.threads, granted_gpus(snakemake), memo).items():
        write_table(table, snakemake.output[name], study.split.leaks)
