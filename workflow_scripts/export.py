from nodulelab.models.export import export_models
from nodulelab.planning.study import Study
from nodulelab.runtime.job import job

with job(snakemake):
    export_models(Study.model_validate(snakemake.params.study))
