import pandas as pd

from nodulelab.classifiers.search import fit_fold
from nodulelab.classifiers.storage import save_fits
from nodulelab.features.tables import read_features
from nodulelab.runtime.job import job, log

with job(snakemake):
    params = snakemake.params
    scores, searches, fits = [], [], {}
    for path in snakemake.input.tables:
        table, columns = read_features(path, params.model["features"])
        if columns:
            fitted = fit_fold(table, columns, params.model, params.seed, params.cross_validation)
            best = fitted.search[fitted.search["chosen"]].iloc[0]
            fold = f"r{best['repeat']}f{best['fold']}"
            log.info("%s: %s, validation AUC %.3f", fold, best["settings"], best["validation_auc"])
            scores.append(fitted.scores)
            searches.append(fitted.search)
            fits[fold] = {"pipeline": fitted.pipeline, "columns": columns}
    pd.concat(scores or [pd.DataFrame()], ignore_index=True).to_parquet(snakemake.output.scores)
    pd.concat(searches or [pd.DataFrame()], ignore_index=True).to_parquet(snakemake.output.search)
    save_fits(snakemake.output.fits, fits)
