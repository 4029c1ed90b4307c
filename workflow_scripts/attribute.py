import torch

from nodulelab.evaluation.saliency import saliency_table
from nodulelab.planning.study import Study
from nodulelab.runtime.job import job
from nodulelab.storage.files import write_table

with job(snakemake):
    torch.set_num_threads(snakemake.threads)
    study = Study.model_validate(snakemake.params.study)
    write_table(saliency_table(study, snakemake.params.files), snakemake.output.saliency, study.split.leaks)
