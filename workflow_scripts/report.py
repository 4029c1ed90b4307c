from nodulelab.planning.study import Study
from nodulelab.reporting.report import write_report
from nodulelab.reporting.results import Results
from nodulelab.runtime.job import job

with job(snakemake) as memo:
    params = snakemake.params
    study = Study.model_validate(params.study | {"report": params.report})
    write_report(Results.read(study, memo), snakemake.threads)
