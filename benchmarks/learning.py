"""Training each network, and paper A's classifier sweep."""

import json
import time
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch

from benchmarks.baseline import networks, stages
from benchmarks.common import INTERFACES, configure, execute, header, preset, ratio, row
from nodulelab.classifiers.search import fit_validated
from nodulelab.evaluation.settings import BASELINES
from nodulelab.imaging.crops import ORIGINAL, Crops
from nodulelab.networks import devices, precision, trainer
from nodulelab.networks.pictures import Images, Pictures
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


def images_per_second(network: str, side: str, device: str, threads: int) -> float:
    """Of the second of two trainings on noise, in a process of its own. `side` is baseline, ours or float32."""
    study, name, count = NETWORKS[network]
    chosen = list(preset(study).networks[name].values())[-1]
    place, labels = torch.device(device), np.arange(count + HELD) % 2
    torch.set_num_threads(threads)
    if side != "baseline":
        devices.prepare_device(threads, gpus=int(device == "cuda"))
    native = side == "ours" and precision.has_bfloat16(place)
    for size, epochs in ((HELD + count // 4, 1), (HELD + count, GPU_EPOCHS if device == "cuda" else 1)):
        settings = chosen.model_copy(update={"epoch_images": 1, "epochs": epochs})
        images = noise(settings, size, place)
        pixels, plain = images[torch.arange(size)].cpu().numpy(), settings.dump()
        start = time.perf_counter()
        if side == "baseline":
            fitted = networks.Images(pixels[HELD:], labels[HELD:size], plain, jitter=True)
            networks.train(fitted, networks.Images(pixels[:HELD], labels[:HELD], plain), plain, device)
        else:
            with patch.object(precision, "has_bfloat16", return_value=native):
                trainer.train(images, labels[:size], np.arange(size) < HELD, 0)
    return epochs * count / (time.perf_counter() - start)


def rate(network: str, side: str, device: str, processes: int = 1, threads: int = 1) -> float:
    with get_context("spawn").Pool(processes) as pool:
        return sum(pool.starmap(images_per_second, [(network, side, device, threads)] * processes, chunksize=1))


def training(data: Path, scratch: Path) -> None:
    """On all cores as each side would use them: the baseline's threads on one fold, ours one fold per core."""
    device, cores = "cuda" if torch.cuda.is_available() else "cpu", usable_cores()
    header(f"Images per second ({device})", "Baseline", "nodulelab", "Ratio", "Without bfloat16", "Ratio on one core")
    for network in NETWORKS:
        theirs = rate(network, "baseline", device, threads=cores)
        ours, plain = (rate(network, side, device, min(cores, 5)) for side in ("ours", "float32"))
        single = rate(network, "ours", device) / rate(network, "baseline", device)
        row(
            network,
            f"{theirs:.0f}",
            f"{ours:.0f}",
            *(f"{each:.1f}" for each in (ours / theirs, plain / theirs, single)),
        )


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
        theirs, middle = stages.search(*arrays, model, 1)[1], time.perf_counter()
        ours = fit_validated(table, columns, model, 0).search.query("chosen")["settings"].item()
        spent = np.array([middle - start, time.perf_counter() - middle])
        for key in (f"`{model.name}`", "All"):
            times[key] = times.get(key, np.zeros(2)) + spent
            agreed.setdefault(key, []).append(json.loads(ours) == theirs)
    header("Sweep", "GridSearchCV", "nodulelab", "Ratio", "Same choice")
    for key in sorted(times):
        ratio(key, times[key][0], times[key][1], f"{sum(agreed[key])} of {len(agreed[key])}")
