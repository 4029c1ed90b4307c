"""Runs a network on images, a portion at a time."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from nodulelab.networks.inputs import Portion
from nodulelab.networks.network import Network


def run_stored(
    weights: str | Path, settings: Mapping[str, Any], portions: Iterable[Portion], name: str, device: torch.device
) -> tuple[pd.DataFrame, np.ndarray]:
    """The embedding as columns `<name>_000` and on, and the raw scores, in the samples' order."""
    network, parts = None, []
    for positions, images in portions:
        network = network or Network.load(weights, settings, images.shape[1:]).to(device)
        values, outputs = network.infer(torch.from_numpy(images))
        parts.append((positions, values.cpu().numpy(), network.raw_scores(outputs)))
    positions, embedding, raw = map(np.concatenate, zip(*parts, strict=True))
    order, columns = np.argsort(positions), [f"{name}_{unit:03d}" for unit in range(embedding.shape[1])]
    return pd.DataFrame(embedding[order], columns=columns), raw[order]
