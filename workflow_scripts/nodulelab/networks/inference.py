"""Runs stored weights on images."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from nodulelab.networks.network import Network, prepare_device


def run_stored(
    weights: str | Path, settings: Mapping[str, Any], images: np.ndarray, name: str, threads: int
) -> tuple[pd.DataFrame, np.ndarray]:
    """The embedding as columns `<name>_000` and on, and the raw scores."""
    network = Network.load(weights, settings, images.shape[1:]).to(prepare_device(threads))
    embedding, outputs = network.infer(torch.from_numpy(images))
    columns = [f"{name}_{unit:03d}" for unit in range(embedding.shape[1])]
    return pd.DataFrame(embedding.cpu().numpy(), columns=columns), network.raw_scores(outputs)
