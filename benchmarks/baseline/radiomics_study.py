"""`radiomics_filtered` as a tuned script: `python -m benchmarks.baseline.radiomics_study TABLE SAMPLES FOLDER`.

It uses every core, reads only the slices that it needs, and lets pyradiomics filter only 10 mm around the mask.
It takes our outer folds and runs the same nested search. It has no baselines, feature importance or export.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import radiomics
import SimpleITK as sitk
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from radiomics.featureextractor import RadiomicsFeatureExtractor
from scipy.stats import mannwhitneyu
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict
from threadpoolctl import threadpool_limits

from nodulelab.classifiers.catalogue import preparation
from nodulelab.classifiers.ensemble import Ensemble
from nodulelab.classifiers.settings import Logistic
from nodulelab.runtime.job import forking, usable_cores

PAD_MM = 10


class PlainEnsemble(Ensemble):
    def _forest(self, ranks: np.ndarray, labels: np.ndarray) -> ExtraTreesClassifier:
        return ExtraTreesClassifier(min_samples_leaf=max(2, len(labels) // 200), random_state=0).fit(ranks, labels)


def measure(series: str, mask_file: str) -> dict[str, float]:
    mask = sitk.ReadImage(mask_file)
    outlined, reach = (
        np.flatnonzero(sitk.GetArrayViewFromImage(mask).any((1, 2))),
        int(PAD_MM / mask.GetSpacing()[2]) + 1,
    )
    slices = slice(max(int(outlined[0]) - reach, 0), int(outlined[-1]) + 1 + reach)
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(series)[slices])
    extractor = RadiomicsFeatureExtractor(
        resampledPixelSpacing=[1, 1, 1], interpolator="sitkLinear", padDistance=PAD_MM, additionalInfo=False
    )
    extractor.enableImageTypes(Wavelet={}, LoG={"sigma": [1, 2, 3]})
    return {name: float(value) for name, value in extractor.execute(image, mask[:, :, slices]).items()}


def fit(features: np.ndarray, labels: np.ndarray, test: np.ndarray) -> dict[str, np.ndarray]:
    """Each model's calibrated scores of all rows. A patient has one nodule, so inner folds need no groups."""
    features, inner = (
        preparation().fit(features[~test]).transform(features),
        StratifiedKFold(shuffle=True, random_state=0),
    )
    training, ours, scores = (features[~test], labels[~test]), Logistic(features=["nodule"]), {}
    search = GridSearchCV(
        LogisticRegression(**ours.fixed), ours.searched(), scoring="neg_log_loss", cv=inner, refit=False
    )
    logistic = LogisticRegression(**ours.fixed, **search.fit(*training).best_params_)
    for name, model in (("logistic", logistic), ("ensemble", PlainEnsemble())):
        held = cross_val_predict(model, *training, cv=inner, method="predict_proba")[:, 1:]
        calibration = LogisticRegression(C=100).fit(held, training[1])
        scores[name] = calibration.predict_proba(model.fit(*training).predict_proba(features)[:, 1:])[:, 1]
    return scores


def areas(scores: np.ndarray, labels: np.ndarray) -> list[float]:
    """The mean AUC of repeats x patients, and its bootstrap interval."""
    rng, (positive, negative) = np.random.default_rng(0), (scores[:, labels == label] for label in (1, 0))
    drawn = (each[:, rng.integers(each.shape[1], size=(2000, each.shape[1]))] for each in (positive, negative))
    found = [
        mannwhitneyu(*pair, axis=-1, method="asymptotic").statistic.mean(0) / positive.shape[1] / negative.shape[1]
        for pair in ((positive, negative), drawn)
    ]
    return [found[0], *np.percentile(found[1], [2.5, 97.5])]


def main(table: pd.DataFrame, samples: pd.DataFrame, folder: Path) -> None:
    radiomics.setVerbosity(60)
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    folds = samples[samples["role"] == "test"].groupby(["repeat", "fold"])["nodule_id"]
    tests = np.array([table["nodule_id"].isin(ids) for _, ids in folds])
    with threadpool_limits(1), Parallel(usable_cores(), backend=forking()) as parallel:
        features = pd.DataFrame(parallel(map(delayed(measure), table["image"], table["mask"]))).to_numpy()
        labels = table["label"].to_numpy()
        *fits, _ = parallel(delayed(fit)(features, labels, test) for test in [*tests, np.zeros(len(table), bool)])

    results, figure = {}, Figure()
    axes = figure.subplots()
    for model in fits[0]:
        tested = np.array([each[model] for each in fits]) * tests
        scores = tested.reshape(samples["repeat"].nunique(), -1, len(table)).sum(1)
        results[model] = areas(scores, labels)
        axes.plot(*roc_curve(labels, scores.mean(0))[:2])
    figure.savefig(folder / "roc.svg")
    pd.DataFrame(results, ["auc", "low", "high"]).to_csv(folder / "results.csv")


if __name__ == "__main__":
    main(pd.read_csv(sys.argv[1]), pd.read_parquet(sys.argv[2]), Path(sys.argv[3]))
