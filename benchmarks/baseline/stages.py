"""Each stage by the quickest calls that SimpleITK, scikit-image, pyradiomics and scikit-learn have for it."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import SimpleITK as sitk
from radiomics import cMatrices
from skimage.feature import graycomatrix, hog, local_binary_pattern
from sklearn import config_context
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.preprocessing import StandardScaler

from nodulelab.classifiers.settings import Classifier

LEVELS = 32
# The matrices of more patches would outgrow the processor's cache.
BLOCK = 16
# A setting, its scores for the validation rows, and a function that scores other rows.
Trials = Iterator[tuple[dict[str, Any], np.ndarray, Callable[[np.ndarray], np.ndarray]]]


def header(path: str | Path) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def crop_scan(path: Path, points_mm: np.ndarray, size_px: int) -> list[np.ndarray]:
    """Decodes only the needed slices of a DICOM series, and maps the `.raw` file beside a header."""
    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(path)) if path.is_dir() else [path]
    first, half = header(files[0]), size_px // 2
    steps_mm = np.reshape(first.GetDirection(), (3, 3)) * first.GetSpacing()
    plane: Callable[[int], np.ndarray]
    if path.is_dir():
        steps_mm[:, 2] = np.subtract(header(files[-1]).GetOrigin(), first.GetOrigin()) / (len(files) - 1)
        plane = cache(lambda z: sitk.GetArrayFromImage(sitk.ReadImage(files[z], imageIO="GDCMImageIO"))[0])
    else:
        plane = np.asarray(np.memmap(path.with_suffix(".raw"), np.int16, "r", shape=first.GetSize()[::-1])).__getitem__
    indices = np.rint(np.linalg.solve(steps_mm, (points_mm - first.GetOrigin()).T)).T.astype(int).tolist()
    return [plane(z)[y - half : y + half, x - half : x + half].copy() for x, y, z in indices]


def crop_table(table: Path, size_px: int) -> list[list[np.ndarray]]:
    scans = pd.read_csv(table).groupby("image")
    return [crop_scan(Path(str(path)), rows[["x", "y", "z"]].to_numpy(), size_px) for path, rows in scans]


def glcm(levels: np.ndarray) -> np.ndarray:
    """Six statistics at four distances and four angles, by one matrix product, which is quicker than `graycoprops`."""
    counts = np.array([graycomatrix(each, [1, 2, 3, 4], np.arange(4) * np.pi / 4, LEVELS) for each in levels])
    counts = (counts + counts.swapaxes(1, 2)).reshape(len(levels), LEVELS**2, -1).astype(float)
    row, column = np.indices((LEVELS, LEVELS)).reshape(2, -1)
    gap = abs(row - column)
    total, *sums = (np.array([np.ones_like(gap), gap**2, gap, 1 / (1 + gap), row, row**2]) @ counts).swapaxes(0, 1)
    contrast, dissimilarity, homogeneity, mean, square = sums / total
    asm = np.einsum("ijk,ijk->ik", counts, counts) / total**2
    correlation = 1 - contrast / 2 / np.maximum(square - mean**2, 1e-12)
    return np.hstack([contrast, dissimilarity, homogeneity, asm, np.sqrt(asm), correlation])


def glrlm(levels: np.ndarray) -> np.ndarray:
    """Eleven statistics at four angles, from pyradiomics' counts without its extractor."""
    inside, side = np.ones(levels.shape[1:], bool), levels.shape[1]
    counts = np.array([cMatrices.calculate_glrlm(each + 1, inside, LEVELS, side, False, 0)[0][0] for each in levels])
    counts = np.ascontiguousarray(np.moveaxis(counts, -1, 1))
    grey, length = (np.arange(1.0, most + 1) ** np.array([[0], [-2], [2]]) for most in (LEVELS, side))
    runs, *emphases = np.moveaxis((grey @ counts @ length.T).reshape(len(levels), 4, -1), -1, 0)
    nonuniformities = [(counts.sum(axis) ** 2).sum(-1) for axis in (2, 3)]
    return np.hstack([runs / inside.size, *(each / runs for each in (*emphases, *nonuniformities))])


def texture(images: np.ndarray) -> dict[str, np.ndarray]:
    levels = ((images.clip(-1000, 399).astype(np.int32) + 1000) * LEVELS // 1400).astype(np.uint8)
    blocks = np.split(levels, range(BLOCK, len(levels), BLOCK))
    return {kind.__name__: np.vstack([kind(block) for block in blocks]) for kind in (glcm, glrlm)}


def maps(images: np.ndarray) -> dict[str, np.ndarray]:
    greys = np.rint((images.clip(-1000, 400) + 1000) / 1400 * 255).astype(np.uint8)
    return {
        "hog": np.array([hog(grey / 255, 16, (8, 8), (1, 1), visualize=True)[1] for grey in greys], np.float32),
        "lbp": np.array([local_binary_pattern(grey, 16, 1) / 2**16 for grey in greys], np.float32),
    }


def scores(estimator: Any, features: np.ndarray) -> np.ndarray:
    if hasattr(estimator, "decision_function"):
        return estimator.decision_function(features)
    if hasattr(estimator, "predict_joint_log_proba"):
        # Naive Bayes' probabilities round to 0 and 1, and would tie.
        return np.diff(estimator.predict_joint_log_proba(features))[:, 0]
    return estimator.predict_proba(features)[:, 1]


def each_setting(model: Classifier, features: np.ndarray, labels: np.ndarray, held: np.ndarray) -> Trials:
    """Quicker than `GridSearchCV`, which would fit the best setting twice."""
    for setting in model.grid():
        score = partial(scores, model.build(setting, 0, len(features)).fit(features, labels))
        yield setting, score(held), score


def precomputed_kernels(model: Classifier, features: np.ndarray, labels: np.ndarray, held: np.ndarray) -> Trials:
    def score(estimator: Any, gamma: float, rows: np.ndarray) -> np.ndarray:
        return estimator.decision_function(rbf_kernel(rows, features, gamma))

    distances, held_distances = (euclidean_distances(rows, features, squared=True) for rows in (features, held))
    kernel = np.empty_like(distances)
    for gamma in model.searched()["gamma"]:
        np.exp(np.multiply(distances, -gamma, out=kernel), out=kernel)
        held_kernel = np.exp(-gamma * held_distances)
        for setting in (each for each in model.grid() if each["gamma"] == gamma):
            estimator = model.build(setting | {"kernel": "precomputed"}, 0, len(features)).fit(kernel, labels)
            yield setting, estimator.decision_function(held_kernel), partial(score, estimator, gamma)


def staged_boosting(model: Classifier, features: np.ndarray, labels: np.ndarray, held: np.ndarray) -> Trials:
    def score(rounds: int, rows: np.ndarray) -> np.ndarray:
        return list(longest.staged_decision_function(rows))[:rounds][-1]

    counts = model.searched()["n_estimators"]
    longest = model.build({"n_estimators": max(counts)}, 0, len(features)).fit(features, labels)
    for rounds in counts:
        yield {"n_estimators": rounds}, score(rounds, held), partial(score, rounds)


def search(
    features: np.ndarray, labels: np.ndarray, roles: np.ndarray, model: Classifier
) -> tuple[np.ndarray, dict[str, Any]]:
    """Test scores and the setting chosen on the validation rows, with the same estimator and grid as ours."""
    train, held, test = (roles == role for role in ("train", "validation", "test"))
    scaled = StandardScaler().fit(features[train]).transform(features)
    trials = {"svm_rbf": precomputed_kernels, "adaboost": staged_boosting}.get(model.name, each_setting)
    with config_context(assume_finite=True):
        setting, _, score = max(
            trials(model, scaled[train], labels[train], scaled[held]),
            key=lambda trial: (roc_auc_score(labels[held], trial[1]), -model.grid().index(trial[0])),
        )
        return score(scaled[test]), setting
