from nodulelab.job import job
from nodulelab.networks.choice import chosen_variant
from nodulelab.networks.inference import embedding_table
from nodulelab.networks.inputs import stored_inputs
from nodulelab.networks.network import Network, prepare_device
from nodulelab.sampling.splits import read_fold

with job(snakemake):
    wildcards, candidates = snakemake.wildcards, snakemake.params.candidates
    samples = read_fold(snakemake.input.samples, wildcards.repeat, wildcards.fold)
    table = samples[["nodule_id", "copy"]]
    if name := chosen_variant({name: each["folder"] for name, each in candidates.items()}):
        chosen = candidates[name]
        images = stored_inputs(chosen["files"], samples, chosen["settings"])
        weights = f"{chosen['folder']}/weights.safetensors"
        network = Network.load(weights, chosen["settings"], images.shape[1:], samples["label"].nunique())
        table = table.join(embedding_table(network.to(prepare_device(snakemake.threads)), images, wildcards.network))
    table.to_parquet(snakemake.output.table)
