from pathlib import Path

from nodulelab.networks.devices import prepare_device
from nodulelab.networks.fitting import run_network
from nodulelab.networks.outcome import WEIGHTS, Outcome, best_variant
from nodulelab.networks.pictures import Pictures
from nodulelab.networks.settings import architecture
from nodulelab.runtime.job import granted_gpus, job
from nodulelab.sampling.splits import read_fold
from nodulelab.storage.files import file_digest, write_table

with job(snakemake) as memo:
    wildcards, variants = snakemake.wildcards, snakemake.params.variants
    samples = read_fold(snakemake.input.samples, wildcards.repeat, wildcards.fold)
    table = samples[["nodule_id", "copy"]]
    if name := best_variant({name: Outcome.read(Path(each["folder"])) for name, each in variants.items()}):
        pictures = Pictures.from_files(architecture(variants[name]["settings"]), variants[name]["files"])
        weights = Path(variants[name]["folder"], WEIGHTS)
        memo.stop_if_unchanged(table, name, file_digest(weights), pictures.digest(samples))
        device = prepare_device(snakemake.threads, granted_gpus(snakemake))
        table = table.join(run_network(weights, pictures, samples, wildcards.network, device)[0])
    write_table(table, snakemake.output.table, snakemake.params.leaks)
