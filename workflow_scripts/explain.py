import pandas as pd

from nodulelab.classifiers.storage import load_fits
from nodulelab.evaluation.explanations import importance, projection
from nodulelab.features.tables import read_features
from nodulelab.job import job, read_json
from nodulelab.sampling.splits import read_fold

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

    samples = read_fold(snakemake.input.samples, 0, 0)
    points = [
        projection(pd.read_parquet(path), samples, params.seed).assign(network=network)
        for network, path in zip(params.tsne, snakemake.input.embeddings, strict=True)
    ]
    pd.concat(points or [pd.DataFrame()], ignore_index=True).to_parquet(snakemake.output.tsne)
