from nodulelab.features.sets import StoredFeatures
from nodulelab.features.settings import Inputs
from nodulelab.runtime.job import job
from nodulelab.sampling.folds import Fold
from nodulelab.storage.files import write_table

with job(snakemake):
    fold = Fold(int(snakemake.wildcards.repeat), int(snakemake.wildcards.fold))
    table = StoredFeatures(Inputs(**snakemake.params.inputs)).table(fold)[0]
    write_table(table, snakemake.output.table, snakemake.params.leaks)
