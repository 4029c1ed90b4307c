"""The ready-made classifiers within a study: as a feature, and as a score to compare with."""

import numpy as np
import pandas as pd
import torch

from nodulelab.builtin.settings import model_folder, weights_file
from nodulelab.evaluation.calibration import probabilities
from nodulelab.features.settings import BuiltinScore
from nodulelab.imaging.crops import ORIGINAL, Crops
from nodulelab.models.manifest import read_manifest
from nodulelab.networks.devices import prepare_device
from nodulelab.networks.fitting import run_network
from nodulelab.networks.pictures import Pictures


def scores(crops: Crops, name: str) -> np.ndarray:
    """The same as `predict` gives. Always on the CPU, since these jobs are granted no GPU."""
    (fit,) = read_manifest(model_folder(name))[0].folds.values()
    (stored,) = fit.networks.values()
    samples = pd.DataFrame({"nodule_id": crops.nodule_id, "copy": ORIGINAL})
    device = prepare_device(torch.get_num_threads(), gpus=0)
    raw = run_network(weights_file(name), Pictures(stored.settings, [crops]), samples, "unit", device)[1]
    return probabilities(raw, fit.calibration)["score"]


def log_odds(crops: Crops, settings: BuiltinScore) -> pd.DataFrame:
    found = scores(crops, settings.kind)
    return pd.DataFrame({"log_odds": np.log(found / (1 - found))})
