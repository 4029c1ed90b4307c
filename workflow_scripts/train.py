import numpy as np

from nodulelab.networks.devices import prepare_device
from nodulelab.networks.inference import run_stored
from nodulelab.networks.inputs import stored_inputs, stored_portions
from nodulelab.networks.trainer import train
from nodulelab.runtime.job import job, log
from nodulelab.sampling.scores import raw_table
from nodulelab.sampling.splits import TEST, VALIDATION, read_fold
from nodulelab.storage.files import write_json

with job(snakemake):
    repeat, fold, settings = int(snakemake.wildcards.repeat), int(snakemake.wildcards.fold), snakemake.params.network
    samples = read_fold(snakemake.input.samples, repeat, fold)
    seen, held = samples[samples["role"] != TEST], samples[samples["role"].isin([VALIDATION, TEST])]
    device = prepare_device(snakemake.threads, snakemake.resources.gpu)
    log.info("Training on the %s", "GPU" if device.type == "cuda" else "CPU")
    seed = int(np.random.SeedSequence([snakemake.params.seed, repeat, fold]).generate_state(1)[0])
    images = stored_inputs(snakemake.input, seen, settings)
    ratings = seen.filter(like="target_").to_numpy(float) if "target_score" in seen else None
    validating = (seen["role"] == VALIDATION).to_numpy()
    start = next(iter(snakemake.input.start), None)
    trained = train(images, seen["label"].to_numpy(), validating, settings, seed, device, ratings, start)

    trained.network.save(snakemake.output.weights)
    if trained.diverged:
        log.warning("The network diverged, and is not scored: %s.", trained.diverged)
    if trained.diverged or trained.network.reconstructs:
        scores = raw_table(held[:0], np.empty((0, 1)))
    else:
        portions = stored_portions(snakemake.input, held, settings)
        scores = raw_table(held, run_stored(snakemake.output.weights, settings, portions, "unit", device)[1])
    scores.to_parquet(snakemake.output.scores)
    trained.history.assign(repeat=repeat, fold=fold).to_parquet(snakemake.output.history)
    write_json(
        snakemake.output.summary,
        {"merit": trained.merit, "epoch": trained.epoch, "diverged": trained.diverged, "device": device.type},
    )
