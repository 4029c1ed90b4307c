"""Eager float32 PyTorch with a DataLoader."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset
from torchvision.transforms import v2

from nodulelab.networks.settings import architecture

Settings = Mapping[str, Any]


def block(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3), nn.ReLU(inplace=True), nn.MaxPool2d(2)]


def branch(channels: int, short: bool = False) -> nn.Module:
    first = block(channels, 96) if short else [nn.Conv2d(channels, 48, 3), nn.ReLU(inplace=True), *block(48, 96)]
    return nn.Sequential(*first, nn.Dropout(0.25), *block(96, 96), nn.Dropout(0.25), nn.Flatten())


class ThreeBranches(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.branches = nn.ModuleList([branch(1), branch(1, short=True), branch(1, short=True)])

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat([each(images[:, [index]]) for index, each in enumerate(self.branches)], 1)


def body(settings: Settings, channels: int) -> nn.Module:
    """The papers' networks as their figures draw them. The others have no layer that we reordered."""
    name = settings["architecture"]
    if name == "three_block":
        blocks = [*block(channels, 32), *block(32, 64), *block(64, 128)]
        return nn.Sequential(*blocks, nn.Flatten(), nn.LazyLinear(128), nn.ReLU())
    if name in ("single_branch", "multi_branch"):
        maps = branch(channels) if name == "single_branch" else ThreeBranches()
        return nn.Sequential(maps, nn.LazyLinear(1000), nn.ReLU(), nn.Dropout(0.5))
    chosen = architecture(settings)
    return chosen.implementation()(channels, **chosen.layer_arguments)


class Images(TensorDataset):
    """Cuts a network's field of view, where it has one, and jitters it in training."""

    def __init__(self, images: np.ndarray, labels: np.ndarray, settings: Settings, jitter: bool = False) -> None:
        super().__init__(torch.from_numpy(images), torch.from_numpy(labels))
        steps = []
        if "field_mm" in settings:
            field_px = round(settings["field_mm"] / settings["crop"]["spacing_mm"])
            turn = v2.RandomAffine(180, (0.02, 0.02), (0.9, 1.1), interpolation=v2.InterpolationMode.BILINEAR)
            steps = [v2.RandomHorizontalFlip(), turn] * jitter + [
                v2.CenterCrop(field_px),
                v2.Resize(settings["input_px"]),
            ]
        self.steps = steps

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        image, label = super().__getitem__(index)
        for step in self.steps:
            image = step(image)
        return image, label


@torch.no_grad()
def infer(network: nn.Sequential, data: Images) -> tuple[np.ndarray, np.ndarray]:
    """Embeddings and log-odds."""
    network.eval()
    device = next(network.parameters()).device
    embeddings = torch.cat([network[0](images.to(device)) for images, _ in DataLoader(data, 64)])
    outputs = network[1](embeddings)
    return embeddings.cpu().numpy(), (outputs[:, 1] - outputs[:, 0]).cpu().numpy()


def train(training: Images, validation: Images, settings: Settings, device: str = "cpu") -> tuple[nn.Sequential, float]:
    """The network at its best epoch, and that epoch's AUC. Like ours, it gives up on a network that has died."""
    network = nn.Sequential(body(settings, len(training[0][0])), nn.LazyLinear(2))
    network.eval()(training[0][0][None])
    network.to(device)
    optimiser = torch.optim.Adam(network.parameters(), settings["learning_rate"])
    best, weights, dead = 0.0, network.state_dict(), 0
    for _ in range(settings["epochs"]):
        network.train()
        for images, labels in DataLoader(training, settings["batch_size"], shuffle=True, pin_memory=device == "cuda"):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(images.to(device)), labels.to(device)).backward()
            optimiser.step()
        scores = infer(network, validation)[1]
        dead = dead + 1 if np.unique(scores, return_counts=True)[1].max() > 0.95 * len(scores) else 0
        if dead == 3:
            break
        if (area := roc_auc_score(validation.tensors[1], scores)) > best:
            best, weights = area, deepcopy(network.state_dict())
    network.load_state_dict(weights)
    return network, best
