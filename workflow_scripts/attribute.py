from pathlib import Path

import torch

from nodulelab.evaluation.saliency import saliency_table
from nodulelab.planning.study import Study
from nodulelab.runtime.job import job
from nodulelab.storage.files import file_digest, write_table

with job(snakemake) as memo:
    # Other pictures would have given other predictions.
    given = snakemake.input
    memo.stop_if_unchanged([file_digest(Path(path)) for path in (given.predictions, given.choices, *given.weights)])
    torch.set_num_threads(snakemake.threads)
    study = Study.model_validate(snakemake.params.study)
    write_table(saliency_table(study, snakemake.params.files), snakemake.output.saliency, study.split.leaks)
