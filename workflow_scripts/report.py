from nodulelab.planning.study import Study
from nodulelab.reporting.report import write_report
from nodulelab.reporting.results import Results
from nodulelab.runtime.job import job

with job(snakemake):
    write_report(Results.read(Study.model_validate(snakemake.params.study)))
