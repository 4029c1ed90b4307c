"""Training each network, and paper A's classifier sweep."""

import json
import time
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmarks.baseline import networks, stages
from benchmarks.common import INTERFACES, configure, execute, header, preset, ratio, row
from nodulelab.classifiers.search import fit_validated
from nodulelab.evaluation.settings import BASELINES
from nodulelab.imaging.crops import ORIGINAL, Crops
from nodulelab.networks import devices, trainer
from nodulelab.networks.pictures import Images, Pictures
from nodulelab.networks.precision import has_bfloat16
from nodulelab.networks.settings import Architecture
from nodulelab.runtime.job import usable_cores

# The preset that has each network, and the images of one timed epoch.
NETWORKS = {
    "Paper A": ("texture_svm", "cnn", 4000),
    "Paper B": ("multichannel_cnn", "cnn", 512),
    "Paper B, three branches": ("multichannel_cnn", "multibranch", 256),
    "Multi-crop": ("multichannel_cnn_comparisons", "multicrop", 2048),
    "ResNet-20": ("texture_svm_comparisons", "resnet20", 1024),
    "`compact`": ("best", "compact", 2048),
    "`pretrained`": ("best", "pretrained", 1024),
}
HELD = 32
GPU_EPOCHS = 40


def noise(settings: Architecture, count: int, place: torch.device) -> Images:
    """Prepared before the clock starts, as the baseline's are."""
    rng, shape = np.random.default_rng(0), (count, settings.crop.planes, *[settings.crop.size_px] * 2)
    image, mask = rng.integers(-1000, 400, shape, np.int16), rng.integers(0, 2, shape, np.uint8)
    crops = Crops(np.arange(count).astype(str), image, mask, np.ones((count, 3)), np.zeros(count, bool))
    maps = {name: [{ORIGINAL: rng.random(shape, np.float32)}] for name in settings.channel_maps}
    samples = pd.DataFrame({"nodule_id": crops.nodule_id, "copy": ORIGINAL})
    images = Images(Pictures(settings, [crops], maps), samples, place)
    images.hold_if_few()
    return images


def images_per_second(network: str, side: str, threads: int) -> float:
    """Of the second of two trainings on noise, in a process of its own. `side` is baseline or ours."""
    study, name, count = NETWORKS[network]
    chosen = list(preset(study).networks[name].values())[-1]
    place = networks.prepare(threads) if side == "baseline" else devices.prepare_device(threads).place
    labels = np.arange(HELD + count) % 2
    # cuDNN chooses its kernels for each size of batch, so on a GPU the first training must have those of the second.
    trainings = ((count, 1), (count, GPU_EPOCHS)) if place.type == "cuda" else ((count // 4, 1), (count, 1))
    for fitted, epochs in trainings:
        settings, size = chosen.model_copy(update={"epoch_images": 1, "epochs": epochs}), HELD + fitted
        images = noise(settings, size, place)
        pixels = images[torch.arange(size)]
        pixels = ((pixels - pixels.mean()) / pixels.std()).contiguous(memory_format=torch.channels_last)
        start = time.perf_counter()
        if side == "baseline":
            run = networks.train(pixels[HELD:], labels[HELD:size], pixels[:HELD], labels[:HELD], settings).epochs_run
        else:
            run = len(trainer.train(images, labels[:size], np.arange(size) < HELD, 0).history)
    return run * count / (time.perf_counter() - start)


def rate(network: str, side: str, processes: int = 1, threads: int = 1) -> float:
    with get_context("spawn").Pool(processes) as pool:
        return sum(pool.starmap(images_per_second, [(network, side, threads)] * processes, chunksize=1))


def training(data: Path, scratch: Path) -> None:
    """One fold on a GPU. On a CPU ours trains a fold on each core, and the script too unless threads are quicker."""
    place = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    cores, number = usable_cores() if place.type == "cpu" else 1, "bfloat16" if has_bfloat16(place) else "float32"
    header(f"Images per second ({place}, {number})", "Tuned script", "nodulelab", "Ratio")
    for network in NETWORKS:
        theirs = max(rate(network, "baseline", *shared) for shared in {(cores, 1), (1, cores)})
        ours = rate(network, "ours", cores)
        row(network, f"{theirs:.0f}", f"{ours:.0f}", f"{ours / theirs:.1f}")


def sweep(data: Path, scratch: Path) -> None:
    """One core, on one fold's real features from a briefly trained network."""
    study = {"name": "s", "preset": "texture_svm", "split": {"scheme": "holdout"}}
    cohort = {"format": "patches", "path": data / "luna16-patches"}
    folder = configure(scratch / "sweep", cohort, study | {"training": {"epochs": 6, "learning_rate": 0.001}})
    execute(folder, *INTERFACES["nodulelab"], "concatenate")
    times: dict[str, np.ndarray] = {}
    agreed: dict[str, list[bool]] = {}
    for name, model in preset("texture_svm").models.items():
        if name in BASELINES:
            continue
        table = pd.read_parquet(folder / "results/studies/s/features/r0f0.parquet")
        columns = [column for prefix in model.features for column in table if column.startswith(f"{prefix}_")]
        start = time.perf_counter()
        arrays = (table[columns].to_numpy(float), table["label"].to_numpy(), table["role"].to_numpy())
        theirs, middle = stages.search(*arrays, model)[1], time.perf_counter()
        ours = fit_validated(table, columns, model, 0).search.query("chosen")["settings"].item()
        spent = np.array([middle - start, time.perf_counter() - middle])
        for key in (f"`{model.name}`", "All"):
            times[key] = times.get(key, np.zeros(2)) + spent
            agreed.setdefault(key, []).append(json.loads(ours) == theirs)
    header("Sweep", "Tuned script", "nodulelab", "Ratio", "Same choice")
    for key in sorted(times):
        ratio(key, times[key][0], times[key][1], f"{sum(agreed[key])} of {len(agreed[key])}")
