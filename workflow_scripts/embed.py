from nodulelab.networks.choice import chosen_variant
from nodulelab.networks.devices import prepare_device
from nodulelab.networks.inference import run_stored
from nodulelab.networks.inputs import stored_portions
from nodulelab.runtime.job import job
from nodulelab.sampling.splits import read_fold

with job(snakemake):
    wildcards, candidates = snakemake.wildcards, snakemake.params.candidates
    device = prepare_device(snakemake.threads, snakemake.resources.gpu)
    samples = read_fold(snakemake.input.samples, wildcards.repeat, wildcards.fold)
    table = samples[["nodule_id", "copy"]]
    if name := chosen_variant({name: each["folder"] for name, each in candidates.items()}):
        settings, weights = candidates[name]["settings"], f"{candidates[name]['folder']}/weights.safetensors"
        portions = stored_portions(candidates[name]["files"], samples, settings)
        table = table.join(run_stored(weights, settings, portions, wildcards.network, device)[0])
    table.to_parquet(snakemake.output.table)
