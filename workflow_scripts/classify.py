from nodulelab.classifiers.fitting import fit_everywhere
from nodulelab.classifiers.settings import Tuning, classifier
from nodulelab.features.sets import StoredFeatures
from nodulelab.features.settings import Inputs
from nodulelab.runtime.job import job

with job(snakemake):
    params = snakemake.params
    features = StoredFeatures(Inputs(**params.inputs))
    files = features.study.classifier(snakemake.wildcards.model)
    fit_everywhere(features, classifier(params.model), Tuning(**params.tuning), files, snakemake.threads, params.leaks)
