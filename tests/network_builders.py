"""Small crops, samples and fitted folds for the tests of networks."""

import numpy as np
import pandas as pd
import torch

from nodulelab.imaging.crops import Crops
from nodulelab.networks.devices import Device
from nodulelab.networks.fitting import fit_network
from nodulelab.networks.outcome import Outcome
from nodulelab.networks.pictures import Pictures
from nodulelab.sampling.folds import Fold

CPU = Device(torch.device("cpu"))


def blobs(count=120, side=24, planes=1):
    """Noise, with a brighter middle in every second crop."""
    image = np.random.default_rng(0).integers(-1000, 0, (count, planes, side, side), np.int16)
    middle = slice(side // 2 - 3, side // 2 + 3)
    image[1::2, middle if planes > 3 else slice(None), middle, middle] += 600
    mask = (image > -200).astype(np.uint8)
    return Crops(np.arange(count).astype(str), image, mask, np.ones((count, 3)), np.zeros(count, bool))


def samples_of(crops):
    """Half train, a quarter validate and a quarter are tested. The brighter crops have the label 1."""
    numbers = np.arange(len(crops))
    roles = np.array(["train", "train", "validation", "test"])[4 * numbers // len(crops)]
    samples = pd.DataFrame({"nodule_id": crops.nodule_id, "patient_id": crops.nodule_id, "label": numbers % 2})
    return samples.assign(copy="original", repeat=0, fold=0, role=roles)


def fit(settings, crops, folder, seed=0, start=None):
    fit_network(Pictures(settings, [crops]), samples_of(crops), Fold(0, 0), seed, CPU, start, folder)
    return Outcome.read(folder)
