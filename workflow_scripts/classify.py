from nodulelab.classifiers.fitting import fit_everywhere
from nodulelab.classifiers.settings import Tuning, classifier
from nodulelab.features.sets import StoredFeatures
from nodulelab.features.settings import Inputs
from nodulelab.runtime.job import job

with job(snakemake) as memo:
    params = snakemake.params
    features, model = StoredFeatures(Inputs(**params.inputs)), classifier(params.model)
    memo.stop_if_unchanged(features.digest(model.needed_columns))
    files = features.study.classifier(snakemake.wildcards.model)
    fit_everywhere(features, model, Tuning(**params.tuning), files, snakemake.threads, params.leaks)
