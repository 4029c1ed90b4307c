import pandas as pd

from nodulelab.models.model import Model
from nodulelab.models.predict import external_predictions
from nodulelab.runtime.job import granted_gpus, job
from nodulelab.sampling.labels import taken
from nodulelab.sampling.settings import Labels
from nodulelab.storage.files import read_json, write_table
from nodulelab.storage.layout import StudyFiles

with job(snakemake):
    given, files = snakemake.input, StudyFiles.named(snakemake.wildcards.study)
    models = [Model.load(files.model(name), trust=True) for name in read_json(files.exported)]
    nodules = taken(pd.read_parquet(given.nodules[0]), Labels(**snakemake.params.labels))
    locations = pd.read_parquet(given.locations[0])
    table = external_predictions(models, nodules, locations, snakemake.threads, granted_gpus(snakemake))
    write_table(table, snakemake.output.predictions, snakemake.params.leaks)
