"""A trained network's embedding as a feature table."""

import numpy as np
import pandas as pd
import torch

from nodulelab.networks.network import Network


def embedding_table(network: Network, images: np.ndarray, name: str) -> pd.DataFrame:
    values = network.infer(torch.from_numpy(images))[0].cpu().numpy()
    return pd.DataFrame(values, columns=[f"{name}_{unit:03d}" for unit in range(values.shape[1])])
