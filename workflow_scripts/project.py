from pathlib import Path

import pandas as pd

from nodulelab.evaluation.projection import projection
from nodulelab.runtime.job import job
from nodulelab.sampling.splits import read_fold
from nodulelab.storage.files import file_digest, write_table

with job(snakemake) as memo:
    memo.stop_if_unchanged([file_digest(Path(path)) for path in snakemake.input])
    samples = read_fold(snakemake.input.samples, 0, 0)
    points = [
        projection(pd.read_parquet(path), samples, snakemake.params.seed).assign(network=network)
        for network, path in zip(snakemake.params.tsne, snakemake.input.embeddings, strict=True)
    ]
    write_table(pd.concat(points or [pd.DataFrame()], ignore_index=True), snakemake.output.tsne, snakemake.params.leaks)
