"""Whole scans through SimpleITK, pyradiomics' extractor and scikit-image per patch, and GridSearchCV."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import SimpleITK as sitk
from radiomics.featureextractor import RadiomicsFeatureExtractor
from skimage.feature import graycomatrix, graycoprops, hog, local_binary_pattern
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.preprocessing import StandardScaler

from nodulelab.classifiers.settings import Classifier

GLCM = ["Contrast", "DifferenceAverage", "Id", "JointEnergy", "Correlation"]
GLRLM = [
    *("ShortRunEmphasis", "LongRunEmphasis", "GrayLevelNonUniformity", "RunLengthNonUniformity", "RunPercentage"),
    *(
        f"{run}{grey}GrayLevel{'' if run else 'Run'}Emphasis"
        for run in ("", "ShortRun", "LongRun")
        for grey in ("Low", "High")
    ),
]


def crop_scan(path: Path, points_mm: Sequence[Sequence[float]], size_px: int) -> list[np.ndarray]:
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(path)) if path.is_dir() else path)
    array, half = sitk.GetArrayViewFromImage(image), size_px // 2
    indices = map(image.TransformPhysicalPointToIndex, points_mm)
    return [array[z, y - half : y + half, x - half : x + half].copy() for x, y, z in indices]


def crop_table(table: Path, size_px: int) -> list[list[np.ndarray]]:
    scans = pd.read_csv(table).groupby("image")
    return [crop_scan(Path(str(path)), rows[["x", "y", "z"]].to_numpy().tolist(), size_px) for path, rows in scans]


def texture(images: np.ndarray, classes: Sequence[str] = ("glcm", "glrlm")) -> list[dict[str, float]]:
    """Gives only the means over directions, which is less than the papers need."""
    extractor = RadiomicsFeatureExtractor(binWidth=1400 / 32, distances=[1, 2, 3, 4], additionalInfo=False)
    extractor.disableAllFeatures()
    extractor.enableFeaturesByName(**{name: {"glcm": GLCM, "glrlm": GLRLM}[name] for name in classes})
    # pyradiomics takes a mask of all ones for empty.
    mask = sitk.GetImageFromArray(np.pad(np.ones(images.shape[1:], np.uint8), 1))
    return [extractor.execute(sitk.GetImageFromArray(np.pad(image.clip(-1000, 399), 1)), mask) for image in images]


def directional_glcm(images: np.ndarray) -> np.ndarray:
    levels = ((images.clip(-1000, 399).astype(int) + 1000) * 32 // 1400).astype(np.uint8)
    names = ("contrast", "dissimilarity", "homogeneity", "ASM", "energy", "correlation")
    counts = (graycomatrix(each, [1, 2, 3, 4], np.arange(4) * np.pi / 4, 32, symmetric=True) for each in levels)
    return np.array([np.ravel([graycoprops(each, name) for name in names]) for each in counts])


def maps(images: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    greys = np.rint((images.clip(-1000, 400) + 1000) / 1400 * 255).astype(np.uint8)
    return [
        (hog(grey / 255, 16, (8, 8), (1, 1), visualize=True)[1], local_binary_pattern(grey, 16, 1)) for grey in greys
    ]


def scores(model: Any, features: np.ndarray) -> np.ndarray:
    if hasattr(model, "decision_function"):
        return model.decision_function(features)
    if hasattr(model, "predict_joint_log_proba"):
        # Naive Bayes' probabilities round to 0 and 1, and would tie.
        return np.diff(model.predict_joint_log_proba(features))[:, 0]
    return model.predict_proba(features)[:, 1]


def area(model: Any, features: np.ndarray, labels: np.ndarray) -> float:
    return roc_auc_score(labels, scores(model, features))


def search(
    features: np.ndarray, labels: np.ndarray, roles: np.ndarray, model: Classifier, cores: int
) -> tuple[np.ndarray, dict[str, Any]]:
    """Test scores and the setting chosen on the validation rows, with the same estimator and grid as ours."""
    train, seen = roles == "train", roles != "test"
    scaler = StandardScaler().fit(features[train])
    scaled, estimator = scaler.transform(features), model.build(model.grid()[0], 0, len(features))
    split = PredefinedSplit(np.where(train, -1, 0)[seen])
    found = GridSearchCV(estimator, model.searched(), scoring=area, cv=split, refit=False, n_jobs=cores)
    best = found.fit(scaled[seen], labels[seen]).best_params_
    return scores(estimator.set_params(**best).fit(scaled[train], labels[train]), scaled[~seen]), best
