from nodulelab.runtime.job import job
from nodulelab.storage.files import write_json
from nodulelab.storage.layout import StudyFiles

with job(snakemake):
    write_json(snakemake.output.folds, StudyFiles.named(snakemake.wildcards.study).folds)
