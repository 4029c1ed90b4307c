"""Either paper as one script: `python -m benchmarks.baseline.study PRESET PATCHES SAMPLES FOLDER`.

It takes our splits, so that the two sides' AUCs are paired. It does less than the workflow: one metric,
no calibration, subgroups, feature importance or export.
"""

import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.metrics import roc_auc_score, roc_curve

from benchmarks.baseline import networks, stages
from benchmarks.common import preset
from nodulelab.evaluation.settings import BASELINES
from nodulelab.imaging.crops import COPIES
from nodulelab.networks.settings import Architecture
from nodulelab.runtime.job import usable_cores
from nodulelab.storage.files import write_json


def cut(folder: Path, rows: pd.DataFrame, network: Architecture) -> np.ndarray:
    arrays = dict(np.load(folder / "patches.npz"))
    images, size = arrays["image"], network.crop.size_px
    if network.region == "all":
        images = np.where(arrays["mask"] == arrays["mask"].max((1, 2), keepdims=True), images, -1000)
    low = images.shape[1] // 2 - size // 2
    images = images[pd.Index(arrays["nodule_id"]).get_indexer(rows["nodule_id"]), low : low + size, low : low + size]
    return np.stack([COPIES[copy](image) for image, copy in zip(images, rows["copy"], strict=True)])


def interval(rows: pd.DataFrame) -> list[float]:
    labels, scores = rows["label"].to_numpy(), rows["score"].to_numpy()
    patients, rng = pd.factorize(rows["patient_id"])[0], np.random.default_rng(0)
    count = patients.max() + 1
    weights = (np.bincount(rng.integers(count, size=count), minlength=count)[patients] for _ in range(2000))
    return np.percentile([roc_auc_score(labels, scores, sample_weight=each) for each in weights], [2.5, 97.5]).tolist()


def draw(embedding: np.ndarray, labels: np.ndarray, path: Path) -> None:
    reduced, figure = PCA(30).fit_transform(embedding[:1000]), Figure()
    for place, projection in enumerate((None, "3d"), 1):
        points = TSNE(place + 1, max_iter=500, angle=0.7).fit_transform(reduced)
        axes: Any = figure.add_subplot(1, 2, place, projection=projection)
        axes.scatter(*points.T, c=labels[:1000])
    figure.savefig(path)


def main(name: str, patches: Path, samples: pd.DataFrame, folder: Path) -> None:
    study, device = preset(name), "cuda" if torch.cuda.is_available() else "cpu"
    distinct = samples[["nodule_id", "copy"]].drop_duplicates()
    samples["row"] = pd.MultiIndex.from_frame(distinct).get_indexer(pd.MultiIndex.from_frame(samples[list(distinct)]))
    images = cut(patches, distinct, next(iter(study.variants.values())))
    channels, sets = {"grey": (images.clip(-1000, 400) + 1000) / 1400}, {}
    if study.features.keys() >= {"glcm", "glrlm"}:
        runs = pd.DataFrame(stages.texture(images, ["glrlm"])).to_numpy(float)
        sets = {"glcm": stages.directional_glcm(images), "glrlm": runs}
    else:
        hog, lbp = map(np.array, zip(*stages.maps(images), strict=True))
        channels |= {"hog": hog, "lbp": lbp / 2**16}

    predictions = defaultdict(list)
    for key, fold in samples.groupby(["repeat", "fold"]):
        labels, roles, rows = (fold[column].to_numpy() for column in ("label", "role", "row"))
        features, test = {kind: values[rows] for kind, values in sets.items()}, roles == "test"
        for network, variants in study.networks.items():
            settings = next(iter(variants.values())).dump()
            pixels = np.stack([channels[each][rows] for each in settings["channels"].split("+")], 1).astype(np.float32)
            fitted = pixels[roles == "train"]
            pixels = (pixels - fitted.mean((0, 2, 3), keepdims=True)) / fitted.std((0, 2, 3), keepdims=True)
            parts = [
                networks.Images(pixels[roles == role], labels[roles == role], settings)
                for role in ("train", "validation")
            ]
            torch.manual_seed(0)
            best = max(
                (networks.train(parts[0], parts[1], each.dump(), device) for each in variants.values()),
                key=lambda fit: fit[1],
            )
            wanted = np.ones_like(test) if sets else test
            features[network], scores = networks.infer(
                best[0], networks.Images(pixels[wanted], labels[wanted], settings)
            )
            predictions[network].append(fold[test].assign(score=scores[test[wanted]]))
            if key == (0, 0):
                draw(features[network][test[wanted]], labels[test], folder / f"{network}.svg")
        for model, classifier in study.models.items():
            if model not in BASELINES:
                table = np.hstack([features[each] for each in classifier.features])
                scores = stages.search(table, labels, roles, classifier, usable_cores())[0]
                predictions[model].append(fold[test].assign(score=scores))

    results, figure = {}, Figure()
    axes = figure.subplots()
    for model, folds in predictions.items():
        areas = [roc_auc_score(each["label"], each["score"]) for each in folds]
        pooled = pd.concat(folds)
        results[model] = {"auc": np.mean(areas), "interval": interval(pooled)}
        axes.plot(*roc_curve(pooled["label"], pooled["score"])[:2])
    figure.savefig(folder / "roc.svg")
    write_json(folder / "results.json", results)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), pd.read_parquet(sys.argv[3]), Path(sys.argv[4]))
