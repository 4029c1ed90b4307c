from nodulelab.evaluation.explanation import importance_tables
from nodulelab.models.formula import leading_formula
from nodulelab.planning.study import Study
from nodulelab.runtime.job import job
from nodulelab.storage.files import write_table

with job(snakemake) as memo:
    study = Study.model_validate(snakemake.params.study)
    tables = importance_tables(study, snakemake.params.inputs, memo) | {"coefficients": leading_formula(study)}
    for name, table in tables.items():
        write_table(table, snakemake.output[name], study.split.leaks)
