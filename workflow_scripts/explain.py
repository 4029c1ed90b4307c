import pandas as pd

from nodulelab.classifiers.storage import load_fits
from nodulelab.evaluation.importance import importance
from nodulelab.features.tables import read_features
from nodulelab.runtime.job import job
from nodulelab.storage.files import read_json

with job(snakemake):
    params, scored = snakemake.params, read_json(snakemake.input.choices)["models"]
    losses = []
    if candidates := [name for name in params.classifiers if name in scored and name != "size"]:
        model = max(candidates, key=lambda name: (params.set_counts[name], scored[name]["validation_auc"]))
        fits = load_fits(f"{params.classifiers[model]}/fits.skops")
        for (fold, fit), path in zip(fits.items(), snakemake.input.tables, strict=True):
            found = importance(fit["pipeline"], read_features(path, [])[0], fit["columns"], params.seed)
            losses.append(found.assign(model=model, fold=fold))
    pd.concat(losses or [pd.DataFrame()], ignore_index=True).to_parquet(snakemake.output.importance)
