"""Tries users' methods on made-up input, so that a mistake in one shows before any long job starts."""

import json
import warnings

import numpy as np

from nodulelab.classifiers.settings import Classifier, classifier
from nodulelab.features.settings import ImageFeatures, feature_set
from nodulelab.guards.errors import InputError, stop_on
from nodulelab.imaging.crops import Crops
from nodulelab.methods import code
from nodulelab.networks.settings import Architecture, architecture

ROWS, COLUMNS = 120, 40


def _try_features(settings: ImageFeatures) -> None:
    """On a noisy ball in lung."""
    side = settings.crop.size_px
    shape = (side if settings.crop.view == "volume" else 1, side, side)
    ball = np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - np.array(shape) // 2, axis=-1) <= side / 5
    image = np.where(ball, 20, -850) + np.random.default_rng(0).normal(0, 40, shape)
    spacing = np.full((1, 3), settings.crop.spacing_mm or 0.7)
    crops = Crops(
        np.array(["trial"]), image[None].astype(np.int16), ball[None].astype(np.uint8), spacing, np.zeros(1, bool)
    )
    code.load(settings.function)(crops, settings)


def _try_classifier(settings: Classifier) -> None:
    from nodulelab.classifiers.catalogue import raw_scores

    features, labels = np.random.default_rng(0).normal(size=(ROWS, COLUMNS)), np.arange(ROWS) % 2
    features[:, 0] += labels
    with code.blamed_on(settings.reference, loaded=True):
        estimators = [settings.build(each, 0, ROWS) for each in settings.grid()]
        shape = raw_scores(estimators[0].fit(features, labels), features[:7]).shape
    if shape != (7, 1):
        raise InputError(
            f"{settings.name} ({code.whereabouts(settings.reference)}) must give each row a score for each class, "
            f"but for 7 rows of two classes its scores have the shape {shape}."
        )


def _try_architecture(settings: Architecture) -> None:
    from nodulelab.networks.trial import try_architecture

    try_architecture(settings)


def main(methods: str) -> None:
    """`methods` is a JSON list of their settings."""
    problems: dict[str, None] = {}
    for given in json.loads(methods):
        try:
            with warnings.catch_warnings(action="ignore"):
                if "architecture" in given:
                    _try_architecture(architecture(given))
                elif "classifier" in given:
                    _try_classifier(classifier(given))
                elif isinstance(settings := feature_set(given), ImageFeatures):
                    _try_features(settings)
        except InputError as error:
            problems[str(error)] = None
    stop_on(list(problems))
