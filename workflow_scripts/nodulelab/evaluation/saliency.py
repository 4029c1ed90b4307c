"""Saliency maps of the leading model's network, by Captum's integrated gradients."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from captum.attr import IntegratedGradients

from nodulelab.evaluation.leader import leading_parts
from nodulelab.evaluation.ranks import is_positive
from nodulelab.guards.errors import InputError
from nodulelab.imaging.crops import ORIGINAL
from nodulelab.networks.network import Network
from nodulelab.networks.outcome import WEIGHTS
from nodulelab.networks.pictures import Images, Pictures
from nodulelab.planning.study import Study
from nodulelab.runtime.job import log
from nodulelab.sampling.folds import Fold
from nodulelab.storage.layout import StudyFiles

CASES_PER_KIND = 2
STEPS = 24
COLUMNS = ["nodule_id", "network", "label", "predicted", "score", "image", "attribution"]


def _score(network: Network, pixels: torch.Tensor) -> torch.Tensor:
    """The log-odds of the positive class, or of five classes those of a 4 or 5."""
    outputs = network(pixels)[1]
    if network.soft:
        return outputs[:, 0]
    first_positive = 1 if outputs.shape[1] == 2 else 3
    return outputs[:, first_positive:].logsumexp(1) - outputs[:, :first_positive].logsumexp(1)


def attribution(network: Network, images: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The pixels that the layers get, and how much each raises the score above that of a blank image."""
    pixels = network.eval().look(images)
    method = IntegratedGradients(lambda batch: _score(network, batch))
    return pixels.numpy(), method.attribute(pixels, n_steps=STEPS, internal_batch_size=STEPS).detach().numpy()


def _axial(values: np.ndarray, channels: int) -> np.ndarray:
    """One image's axial plane in each named channel: a cube's middle one, or the first of three."""
    if values.ndim == 4:
        return values[:, values.shape[1] // 2]
    return values.reshape(channels, -1, *values.shape[1:])[:, 0]


def _clearest_cases(rows: pd.DataFrame) -> pd.DataFrame:
    """The surest right and wrong decisions in each class."""
    positive = is_positive(rows)
    called = is_positive(rows.assign(label=rows["predicted"]))
    rows = rows.assign(positive=positive, wrong=called != positive, sure=np.where(called, 1, -1) * rows["score"])
    surest = rows.sort_values("sure", ascending=False, kind="stable").drop_duplicates("nodule_id")
    chosen = surest.groupby(["wrong", "positive"]).head(CASES_PER_KIND)
    return chosen.sort_values(["wrong", "positive"], ascending=[True, False], kind="stable")


def _explained_network(study: Study, choices: Mapping[str, Any]) -> str | None:
    parts = leading_parts(study, choices)
    return next((name for part in parts for name in study.networks_of(part) if name in choices["models"]), None)


def saliency_table(study: Study, picture_files: Mapping[str, Mapping[str, Sequence[str]]]) -> pd.DataFrame:
    """Each case is seen by the fold that tested it. `image` and `attribution` are square, and stored row by row."""
    files, found = StudyFiles.named(study.name), []
    choices, predictions = files.choices, files.predictions
    name = _explained_network(study, choices)
    for case in _clearest_cases(predictions[predictions["model"] == name]).to_dict("records"):
        fold = Fold(case["repeat"], case["fold"])
        variant = choices["models"][name]["folds"][fold.name]["variant"]
        settings = study.variants[variant]
        pictures = Pictures.from_files(settings, picture_files[variant])
        network = Network.load(files.network(study.trained_as(variant), fold) / WEIGHTS, settings, pictures.shape)
        images = Images(pictures, pd.DataFrame([{"copy": ORIGINAL} | case]), torch.device("cpu"))[torch.arange(1)]
        try:
            pixels, maps = attribution(network, images)
        except (RuntimeError, InputError) as error:
            if not settings.runs_users_code:
                raise
            log.warning("There are no saliency maps, because %s gives no gradients: %s", name, error)
            break
        names = settings.channel_names
        grey = _axial(pixels[0], len(names))[names.index("grey") if "grey" in names else 0]
        pictured = {"image": grey.ravel(), "attribution": _axial(maps[0], len(names)).sum(0).ravel()}
        found.append(case | pictured | {"network": name})
    return pd.DataFrame(found, columns=COLUMNS)
