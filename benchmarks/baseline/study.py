"""Either paper as one tuned script: `python -m benchmarks.baseline.study PRESET PATCHES SAMPLES FOLDER`.

A process on each core takes features, trainings, searches, pictures and intervals from one queue. It takes our splits,
so that the two sides' AUCs are paired. It does less than the workflow: one metric, no calibration, subgroups, feature
importance or export. Beside `results.json`, `epochs.json` says how many epochs each network really ran.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.metrics import roc_auc_score, roc_curve
from threadpoolctl import threadpool_limits

from benchmarks.baseline import networks, stages
from benchmarks.common import preset
from nodulelab.evaluation.settings import BASELINES
from nodulelab.imaging.crops import COPIES
from nodulelab.networks.settings import Architecture
from nodulelab.planning.study import Study
from nodulelab.runtime.job import forking, usable_cores
from nodulelab.storage.files import write_json

# Filled before the workers are forked, so that no picture has to be sent to them.
CHANNELS: dict[str, np.ndarray] = {}


def workers() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(usable_cores(), forking())


def cut(folder: Path, rows: pd.DataFrame, network: Architecture) -> np.ndarray:
    arrays = dict(np.load(folder / "patches.npz"))
    images, size = arrays["image"], network.crop.size_px
    if network.region == "all":
        images = np.where(arrays["mask"] == arrays["mask"].max((1, 2), keepdims=True), images, -1000)
    low = images.shape[1] // 2 - size // 2
    images = images[pd.Index(arrays["nodule_id"]).get_indexer(rows["nodule_id"]), low : low + size, low : low + size]
    return np.stack([COPIES[copy](image) for image, copy in zip(images, rows["copy"], strict=True)])


def measure(stage: Callable[[np.ndarray], dict[str, np.ndarray]], images: np.ndarray) -> dict[str, np.ndarray]:
    with workers() as pool:
        parts = list(pool.map(stage, np.array_split(images, usable_cores())))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def learn(
    fold: pd.DataFrame, variants: Sequence[Architecture], wanted: np.ndarray, threads: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """The best variant's embeddings and scores of the `wanted` rows, and the epochs that all variants ran."""
    place, labels = networks.prepare(threads), fold["label"].to_numpy()
    train, held = (np.flatnonzero(fold["role"] == role) for role in ("train", "validation"))
    pixels = torch.from_numpy(np.stack([CHANNELS[name][fold["row"]] for name in variants[0].channel_names], 1))
    pixels = pixels.to(place, memory_format=torch.channels_last)
    spread, mean = torch.std_mean(pixels[train.tolist()], (0, 2, 3), keepdim=True)
    pixels.sub_(mean).div_(spread)
    torch.manual_seed(0)
    parts = pixels[train.tolist()], labels[train], pixels[held.tolist()], labels[held]
    fits = [networks.train(*parts, each) for each in variants]
    best = max(fits, key=lambda fit: fit.validation_auc)
    embeddings, scores = networks.infer(best.network, pixels[np.flatnonzero(wanted).tolist()])
    torch.set_num_threads(1)
    return embeddings.cpu().numpy(), scores, sum(fit.epochs_run for fit in fits)


def interval(rows: pd.DataFrame) -> list[float]:
    """Of the AUC, from 2,000 resamples of the patients at once."""
    rows = rows.sort_values("score")
    patients, rng = pd.factorize(rows["patient_id"])[0], np.random.default_rng(0)
    count, scores, positive = patients.max() + 1, rows["score"].to_numpy(), rows["label"].to_numpy() == 1
    drawn = np.array([np.bincount(each, minlength=count) for each in rng.integers(count, size=(2000, count))], np.int32)
    weights = drawn[:, patients[positive]]
    below = np.cumulative_sum(drawn[:, patients[~positive]], axis=1, dtype=np.int32, include_initial=True)
    beaten = sum(below[:, np.searchsorted(scores[~positive], scores[positive], side)] for side in ("left", "right"))
    return np.percentile((weights * beaten).sum(1) / 2 / weights.sum(1) / below[:, -1], [2.5, 97.5]).tolist()


def draw(embedding: np.ndarray, labels: np.ndarray, path: Path) -> None:
    reduced, figure = PCA(30).fit_transform(embedding[:1000]), Figure()
    for place, projection in enumerate((None, "3d"), 1):
        points = TSNE(place + 1, max_iter=500, angle=0.7).fit_transform(reduced)
        axes: Any = figure.add_subplot(1, 2, place, projection=projection)
        axes.scatter(*points.T, c=labels[:1000])
    figure.savefig(path)


def fit_folds(
    study: Study, folds: Sequence[pd.DataFrame], sets: dict[str, np.ndarray], folder: Path
) -> tuple[dict[str, list[pd.DataFrame]], Counter[str]]:
    """Each model's scored test rows by fold, and each network's epochs. `sets` holds paper A's texture."""
    variants = {name: list(each.values()) for name, each in study.networks.items()}
    models = {name: model for name, model in study.models.items() if name not in BASELINES}
    tests = [(fold["role"] == "test").to_numpy() for fold in folds]
    wanted = [test | bool(models) for test in tests]
    threads = max(1, usable_cores() // (len(variants) * len(folds)))
    predictions, epochs, searches, pictures = defaultdict(list), Counter[str](), [], []
    with workers() as pool:
        trainings = {
            pool.submit(learn, fold, variants[name], wanted[number], threads): (name, number)
            for name in sorted(variants, key=lambda name: -variants[name][0].seconds_per_image)
            for number, fold in enumerate(folds)
        }
        for training in as_completed(trainings):
            (name, number), (embeddings, scores, epochs_run) = trainings[training], training.result()
            fold, test = folds[number], tests[number]
            labels, roles, tested = fold["label"].to_numpy(), fold["role"].to_numpy(), test[wanted[number]]
            predictions[name].append(fold[test].assign(score=scores[tested]))
            epochs[name] += epochs_run
            if number == 0:
                pictures.append(pool.submit(draw, embeddings[tested], labels[test], folder / f"{name}.svg"))
            features = {kind: values[fold["row"]] for kind, values in sets.items()} | {name: embeddings}
            for key, model in sorted(models.items(), key=lambda entry: -entry[1].slowness):
                table = np.hstack([features[each] for each in model.features], dtype=float)
                searches.append((key, fold[test], pool.submit(stages.search, table, labels, roles, model)))
        for key, rows, search in searches:
            predictions[key].append(rows.assign(score=search.result()[0]))
        for picture in pictures:
            picture.result()
    return predictions, epochs


def main(study: Study, patches: Path, samples: pd.DataFrame, folder: Path) -> None:
    distinct = samples[["nodule_id", "copy"]].drop_duplicates()
    samples["row"] = pd.MultiIndex.from_frame(distinct).get_indexer(pd.MultiIndex.from_frame(samples[list(distinct)]))
    images, sets = cut(patches, distinct, next(iter(study.variants.values()))), {}
    CHANNELS["grey"] = (images.clip(-1000, 400).astype(np.float32) + 1000) / 1400
    if study.features.keys() >= {"glcm", "glrlm"}:
        sets = measure(stages.texture, images)
    else:
        CHANNELS.update(measure(stages.maps, images))
    predictions, epochs = fit_folds(study, [fold for _, fold in samples.groupby(["repeat", "fold"])], sets, folder)

    results, figure = {}, Figure()
    axes, pooled = figure.subplots(), {model: pd.concat(folds) for model, folds in predictions.items()}
    with workers() as pool:
        for (model, rows), found in zip(pooled.items(), pool.map(interval, pooled.values()), strict=True):
            areas = [roc_auc_score(each["label"], each["score"]) for each in predictions[model]]
            results[model] = {"auc": np.mean(areas), "interval": found}
            axes.plot(*roc_curve(rows["label"], rows["score"])[:2])
    figure.savefig(folder / "roc.svg")
    write_json(folder / "results.json", results)
    write_json(folder / "epochs.json", epochs)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(preset(sys.argv[1]), Path(sys.argv[2]), pd.read_parquet(sys.argv[3]), Path(sys.argv[4]))
