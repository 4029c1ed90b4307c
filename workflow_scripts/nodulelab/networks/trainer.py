"""The one training loop: seeded, on any device, keeping the epoch that validates best."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from nodulelab.networks.devices import half_precision
from nodulelab.networks.network import Network
from nodulelab.networks.optimiser import Optimiser
from nodulelab.runtime.job import log
from nodulelab.sampling.scores import auc

PROGRESS_EVERY_S = 10
# Once every ReLU of a layer is dead no gradient reaches it, and the network does not come back.
LIFELESS_EPOCHS = 3
# A channel that is nearly blank in training must not be blown up when a new image has something in it.
LEAST_SPREAD = 1e-3


@dataclass(frozen=True)
class Trained:
    """`merit` is the validation AUC, or minus the loss for a network that does not classify."""

    network: Network
    history: pd.DataFrame
    epoch: int
    merit: float | None
    diverged: str | None


def _epoch(
    network: Network, images: torch.Tensor, targets: torch.Tensor, passes: int, steps: int, optimiser: Optimiser
) -> float:
    network.train()
    total = torch.zeros((), device=images.device)
    for rows in (torch.randperm(passes * len(images)) % len(images)).to(images.device).tensor_split(steps):
        batch = images.index_select(0, rows)
        with half_precision(images.device):
            loss = network.loss(network(network.look(batch))[1], batch, targets[rows])
        optimiser.descend(loss)
        total += loss.detach()
    return total.item() / steps


def train(
    images: np.ndarray,
    labels: np.ndarray,
    validating: np.ndarray,
    settings: Mapping[str, Any],
    seed: int,
    device: torch.device,
    ratings: np.ndarray | None = None,
    start: str | None = None,
) -> Trained:
    """Fit on the rows that are not `validating`, to their labels or else to `ratings`. No test patient gets here.

    `start` is a file of pretrained weights.
    """
    torch.manual_seed(seed)
    # Adam's averages for dead units decay into denormal numbers, which are very slow.
    torch.set_flush_denormal(True)
    classes, codes = np.unique(labels, return_inverse=True)
    targets = codes if ratings is None else ratings.astype(np.float32)
    (fit_images, fit_targets), (held_images, held_targets) = (
        (torch.from_numpy(images[rows]).to(device), torch.from_numpy(targets[rows]).to(device))
        for rows in (~validating, validating)
    )
    outputs_wanted = len(classes) if ratings is None else ratings.shape[1]
    network = Network(settings, images.shape[1:], outputs_wanted, soft=ratings is not None).to(device)
    if start:
        network.start_from(start)
    spread, mean = torch.std_mean(network.look(fit_images), (0, 2, 3))
    network.mean[:, 0, 0], network.spread[:, 0, 0] = mean, spread.clamp(min=LEAST_SPREAD)
    epochs, passes = settings["epochs"], max(1, round(settings["epoch_images"] / len(fit_images)))
    steps = math.ceil(passes * len(fit_images) / settings["batch_size"])
    optimiser = Optimiser(network.parameters(), settings, epochs * steps)

    history, best, kept, weights, lifeless = [], -math.inf, 0, {}, 0
    shown = time.monotonic()
    for epoch in range(1, epochs + 1):
        loss = _epoch(network, fit_images, fit_targets, passes, steps, optimiser)
        with half_precision(device):
            outputs = network.infer(held_images, all_sides=False)[1]
        held_loss = network.loss(outputs, held_images, held_targets).item()
        area = math.nan if network.reconstructs else auc(labels[validating], network.raw_scores(outputs))
        history.append({"epoch": epoch, "train_loss": loss, "validation_loss": held_loss, "validation_auc": area})
        lifeless = lifeless + 1 if (outputs == outputs.mode(0).values).all(1).float().mean() > 0.95 else 0
        diverged = None
        if not math.isfinite(loss + held_loss):
            diverged = f"the loss was infinite or NaN in epoch {epoch}"
        elif lifeless >= LIFELESS_EPOCHS or (lifeless and epoch == epochs):
            diverged = f"from epoch {epoch - lifeless + 1} on, nearly every image got the same output"
        if diverged:
            return Trained(network, pd.DataFrame(history), epoch, None, diverged)

        merit = -held_loss if network.reconstructs else area
        if (merit > best or settings["keep"] == "last") and not lifeless:
            best, kept = merit, epoch
            weights = {name: value.clone() for name, value in network.state_dict().items()}
        if epoch == epochs or time.monotonic() - shown > PROGRESS_EVERY_S:
            shown = time.monotonic()
            log.info("epoch %d/%d: loss %.3f, validation loss %.3f and AUC %.3f", epoch, epochs, loss, held_loss, area)

    network.load_state_dict(weights)
    return Trained(network, pd.DataFrame(history), kept, best, None)
