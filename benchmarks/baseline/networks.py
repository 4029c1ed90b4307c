"""A tuned PyTorch loop: our precision, channels last, fused Adam, and images that stay on the device.

It compiles nothing, and captures no CUDA graph.
"""

import math
from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn

from nodulelab.networks.devices import prepare_device
from nodulelab.networks.precision import has_bfloat16
from nodulelab.networks.settings import Architecture, Augmented
from nodulelab.networks.views import Views

# A CPU is quickest with maps that fit its cache, and a GPU with few launches.
INFERENCE_BATCH = {"cpu": 32, "cuda": 1024}


class Fit(NamedTuple):
    network: nn.Sequential
    validation_auc: float
    epochs_run: int


def prepare(threads: int) -> torch.device:
    """A GPU if there is one, with the quickest kernels even where they do not repeat. A CPU gets our allocator."""
    if not torch.cuda.is_available():
        return prepare_device(threads, gpus=0).place
    torch.set_num_threads(threads)
    torch.backends.cudnn.benchmark = True
    return torch.device("cuda")


def block(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3), nn.MaxPool2d(2), nn.ReLU(inplace=True)]


def branch(channels: int, short: bool = False) -> nn.Module:
    first = block(channels, 96) if short else [nn.Conv2d(channels, 48, 3), nn.ReLU(inplace=True), *block(48, 96)]
    return nn.Sequential(*first, nn.Dropout(0.25), *block(96, 96), nn.Dropout(0.25), nn.Flatten())


class ThreeBranches(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.branches = nn.ModuleList([branch(1), branch(1, short=True), branch(1, short=True)])

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat([each(part) for each, part in zip(self.branches, images.chunk(3, 1), strict=True)], 1)


class ChannelsLast(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return images.contiguous(memory_format=torch.channels_last)


class Float32Views(Views):
    """Our own batched augmentation, so that both sides do the same work."""

    def forward(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):
            return super().forward(images)


def body(settings: Architecture, channels: int) -> list[nn.Module]:
    """The papers' networks are made of PyTorch's own layers, with pooling before ReLU. The others are ours."""
    if settings.name == "three_block":
        blocks = [*block(channels, 32), *block(32, 64), *block(64, 128)]
        return [*blocks, nn.Flatten(), nn.LazyLinear(128), nn.ReLU(inplace=True)]
    if settings.name in ("single_branch", "multi_branch"):
        maps = branch(channels) if settings.name == "single_branch" else ThreeBranches()
        return [maps, nn.LazyLinear(1000), nn.ReLU(inplace=True), nn.Dropout(0.5)]
    return [settings.implementation()(channels, **settings.layer_arguments)]


def build(settings: Architecture, images: Tensor) -> nn.Sequential:
    views = [Float32Views(settings)] if isinstance(settings, Augmented) else []
    network = nn.Sequential(*views, ChannelsLast(), *body(settings, images.shape[1]), nn.LazyLinear(2))
    with torch.no_grad():
        network.to(images.device).eval()(images[:1])
    return network.to(memory_format=torch.channels_last)


@torch.no_grad()
def infer(network: nn.Sequential, images: Tensor) -> tuple[Tensor, np.ndarray]:
    """Embeddings and log-odds."""
    layers = network.eval()[:-1]
    embeddings = torch.cat([layers(batch) for batch in images.split(INFERENCE_BATCH[images.device.type])])
    outputs = network[-1](embeddings).float()
    return embeddings, (outputs[:, 1] - outputs[:, 0]).cpu().numpy()


def train(images: Tensor, labels: np.ndarray, held: Tensor, held_labels: np.ndarray, settings: Architecture) -> Fit:
    """The network at its best epoch. Like ours, it gives up on a network that has been dead for three."""
    place, network = images.device, build(settings, images)
    targets, steps = torch.tensor(labels, device=place), math.ceil(len(images) / settings.batch_size)
    optimiser = torch.optim.AdamW(
        network.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
    )
    precision = torch.autocast(place.type, torch.bfloat16, enabled=has_bfloat16(place))
    best, weights, dead, epochs_run = 0.0, network.state_dict(), 0, 0
    torch.set_flush_denormal(True)
    while epochs_run < settings.epochs and dead < 3:
        network.train()
        for rows in torch.randperm(len(images), device=place).tensor_split(steps):
            with precision:
                loss = nn.functional.cross_entropy(network(images.index_select(0, rows)), targets[rows])
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()
        epochs_run += 1
        with precision:
            scores = np.nan_to_num(infer(network, held)[1])
        dead = dead + 1 if np.unique(scores, return_counts=True)[1].max() > 0.95 * len(scores) else 0
        if not dead and (area := roc_auc_score(held_labels, scores)) > best:
            best, weights = area, deepcopy(network.state_dict())
    torch.set_flush_denormal(False)
    network.load_state_dict(weights)
    return Fit(network, best, epochs_run)
