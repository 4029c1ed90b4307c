from pathlib import Path

import pandas as pd

from nodulelab.models.export import describe_training, export_model
from nodulelab.runtime.job import job
from nodulelab.storage.files import read_json

with job(snakemake):
    given, params = snakemake.input, snakemake.params
    metrics, scored = pd.read_parquet(given.metrics), read_json(given.choices)["models"]
    study = describe_training(pd.read_parquet(given.nodules[0]), pd.read_parquet(given.splits), params.columns) | {
        "facts": read_json(given.facts),
        "simulated": read_json(given.cohort[0])["simulated"],
        "labels": params.labels,
        "protocol": "leaking" if params.leaks else "grouped",
        **{key: params[key] for key in ("parts", "networks", "classifiers")},
    }
    for name in params.models:
        if name in scored:
            export_model(Path(snakemake.output.folder, name), scored[name], study, metrics[metrics["model"] == name])
