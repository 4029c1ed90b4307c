"""Fits a network on one fold, and runs a stored one."""

from pathlib import Path

import numpy as np
import pandas as pd

from nodulelab.networks.devices import Device, gpu_memory_explained
from nodulelab.networks.network import Network
from nodulelab.networks.outcome import HISTORY, SCORES, WEIGHTS, Outcome
from nodulelab.networks.pictures import Images, Pictures
from nodulelab.networks.trainer import train
from nodulelab.runtime.job import log
from nodulelab.sampling.folds import Fold
from nodulelab.sampling.scores import raw_table
from nodulelab.sampling.splits import TEST, VALIDATION
from nodulelab.storage.files import write_table


def run_network(
    weights: Path, pictures: Pictures, samples: pd.DataFrame, name: str, device: Device
) -> tuple[pd.DataFrame, np.ndarray]:
    """The embedding as columns `<name>_000` and on, and the raw scores, in the samples' order."""
    with gpu_memory_explained():
        network = Network.load(weights, pictures.settings, pictures.shape).to(device.place)
        embedding, outputs = network.infer(Images(pictures, samples, device.place))
    columns = [f"{name}_{unit:03d}" for unit in range(embedding.shape[1])]
    return pd.DataFrame(embedding.numpy(), columns=columns), network.raw_scores(outputs)


def fit_network(
    pictures: Pictures,
    samples: pd.DataFrame,
    fold: Fold,
    seed: int,
    device: Device,
    start: Path | None,
    folder: Path,
    leaks: bool = False,
) -> None:
    """Trains on a fold's samples, scores its validation and test rows, and writes the four files of `folder`.

    `seed` is the study's, and `start` the file of the architecture's `starting_weights`.
    """
    assert start or not pictures.settings.starting_weights, "pretrained networks get their weights"
    seen, held = samples[samples["role"] != TEST], samples[samples["role"].isin([VALIDATION, TEST])]
    log.info("Training on the %s", "GPU" if device.place.type == "cuda" else "CPU")
    folder.mkdir(parents=True, exist_ok=True)
    with gpu_memory_explained():
        trained = train(
            Images(pictures, seen, device.place),
            seen["label"].to_numpy(),
            (seen["role"] == VALIDATION).to_numpy(),
            int(np.random.SeedSequence([seed, *fold]).generate_state(1)[0]),
            seen.filter(like="target_").to_numpy(float) if "target_score" in seen else None,
            start,
        )
        trained.network.save(folder / WEIGHTS)

    if trained.diverged:
        log.warning("The network diverged, and is not scored: %s.", trained.diverged)
    if trained.diverged or not pictures.settings.classifies:
        scores = raw_table(held[:0], np.empty((0, 1)))
    else:
        # From the file, so that these are the scores that an exported model gives.
        scores = raw_table(held, run_network(folder / WEIGHTS, pictures, held, "unit", device)[1])
    write_table(scores, folder / SCORES, leaks)
    write_table(trained.history.assign(repeat=fold.repeat, fold=fold.number), folder / HISTORY, leaks)
    Outcome(trained.validation_score, trained.epoch, trained.diverged, device.place.type, device.why_cpu).write(folder)
