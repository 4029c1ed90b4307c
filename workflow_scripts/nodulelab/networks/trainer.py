"""The one training loop: seeded, on any device, keeping the epoch that validates best."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from nodulelab.networks.network import Network, running
from nodulelab.networks.pictures import Images
from nodulelab.networks.precision import training_precision
from nodulelab.networks.settings import Architecture
from nodulelab.runtime.job import log
from nodulelab.sampling.scores import auc

PROGRESS_EVERY_S = 10
# Once every ReLU of a layer is dead no gradient reaches it, and the network does not come back.
LIFELESS_EPOCHS = 3
# A channel that is nearly blank in training must not be blown up when a new image has something in it.
LEAST_SPREAD = 1e-3
WARM_UP_SHARE = 0.15


@dataclass(frozen=True)
class Trained:
    network: Network
    history: pd.DataFrame
    epoch: int
    validation_score: float | None
    diverged: str | None


def _measure_inputs(network: Network, images: Images, rows: Tensor) -> None:
    """Sets each channel's mean and spread. Of more images than can be held, evenly spaced ones will do."""
    sums, count = torch.zeros(2, len(network.mean), dtype=torch.float64, device=images.place), 0
    for portion in images.portions(rows[:: math.ceil(len(rows) / images.most_held)]):
        values = network.eval().look(portion).flatten(2).double()
        sums += torch.stack([values.sum((0, 2)), values.square().sum((0, 2))])
        count += values[:, 0].numel()
    variance = (sums[1] - sums[0] ** 2 / count).clamp(min=0) / (count - 1)
    network.mean.view(-1).copy_(sums[0] / count)
    network.spread.view(-1).copy_(variance.sqrt().clamp(min=LEAST_SPREAD))


def rate_factor(settings: Architecture, step: int, steps: int) -> float:
    """The share of the learning rate that applies at this step."""
    if settings.schedule == "constant":
        return 1
    return min((step + 1) / (WARM_UP_SHARE * steps + 1), 1) * (1 + math.cos(math.pi * step / steps)) / 2


class Learner:
    """A network with its images, their targets and its optimiser."""

    def __init__(self, network: Network, images: Images | Tensor, targets: Tensor, steps: int) -> None:
        self.network, self.images, self.targets, settings = network, images, targets, network.settings
        # Frozen layers always give the same embeddings, so they are run only once.
        self.embeddings = None if settings.trains_layers else network.infer(images)[0].to(targets.device)
        self.learning = network if settings.trains_layers else network.head
        self.precision = training_precision(network)
        parameters = [each for each in self.learning.parameters() if each.requires_grad]
        fused = all(each.is_floating_point() for each in parameters)
        self.optimiser = torch.optim.AdamW(
            parameters, settings.learning_rate, weight_decay=settings.weight_decay, fused=fused
        )
        self.schedule = torch.optim.lr_scheduler.LambdaLR(
            self.optimiser, lambda step: rate_factor(settings, step, steps)
        )

    def _outputs_and_loss(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        network, targets = self.network, self.targets[rows]
        if self.embeddings is not None:
            outputs = network.head(self.embeddings[rows])
        else:
            pixels = network.look(self.images[rows])
            with self.precision:
                outputs = network(pixels)[1].float()
            if not network.settings.classifies:
                targets = network.scaled(pixels).flatten(1)
        return outputs, network.loss(outputs, targets)

    def step(self, rows: Tensor) -> Tensor:
        """Learns from one batch, and returns its loss."""
        self.learning.train()
        loss = self._outputs_and_loss(rows)[1]
        with running(self.network.settings):
            loss.backward()
            self.optimiser.step()
        self.optimiser.zero_grad()
        self.schedule.step()
        return loss.detach()

    @torch.no_grad()
    def validate(self, rows: Tensor) -> tuple[Tensor, float]:
        """The outputs and the mean loss."""
        self.network.eval()
        outputs, total = [], 0.0
        for batch in self.network.inference_batches(rows):
            found, loss = self._outputs_and_loss(batch)
            outputs.append(found.cpu())
            total += loss.item() * len(batch)
        return torch.cat(outputs), total / len(rows)


def _all_alike(outputs: Tensor) -> bool:
    return bool((outputs == outputs.mode(0).values).all(1).float().mean() > 0.95)


@contextmanager
def _denormals_flushed() -> Iterator[None]:
    """Adam's averages for dead units decay into denormal numbers, which are very slow. Other libraries need them."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@_denormals_flushed()
def train(
    images: Images,
    labels: np.ndarray,
    validating: np.ndarray,
    seed: int,
    ratings: np.ndarray | None = None,
    start: Path | None = None,
) -> Trained:
    """Fit on the rows that are not `validating`, to their labels or else to `ratings`. No test patient gets here.

    `start` is a file of pretrained weights.
    """
    settings = images.pictures.settings
    torch.manual_seed(seed)
    classes, codes = np.unique(labels, return_inverse=True)
    targets = torch.from_numpy(codes if ratings is None else ratings.astype(np.float32)).to(images.place)
    fitted, held = (torch.from_numpy(np.flatnonzero(rows)) for rows in (~validating, validating))
    outputs_wanted = len(classes) if ratings is None else ratings.shape[1]
    network = Network(settings, images.shape, outputs_wanted, ratings is not None, start).to(images.place)
    images.hold_if_few()
    _measure_inputs(network, images, fitted)
    epochs, shown_each = settings.epochs, len(fitted) * max(1, round(settings.epoch_images / len(fitted)))
    # Batch normalisation cannot learn from a batch of one.
    steps = max(1, min(math.ceil(shown_each / settings.batch_size), shown_each // 2))
    learner = Learner(network, images, targets, epochs * steps)

    history, best, kept, weights, lifeless = [], -math.inf, 0, {}, 0
    reported = time.monotonic()
    for epoch in range(1, epochs + 1):
        batches = fitted[torch.randperm(shown_each) % len(fitted)].tensor_split(steps)
        loss = float(sum(learner.step(rows) for rows in batches)) / steps
        outputs, held_loss = learner.validate(held)
        area = auc(labels[validating], network.raw_scores(outputs)) if settings.classifies else math.nan
        history.append({"epoch": epoch, "train_loss": loss, "validation_loss": held_loss, "validation_auc": area})
        if not math.isfinite(loss + held_loss) or not outputs.isfinite().all():
            diverged = f"the loss was infinite or NaN in epoch {epoch}"
            return Trained(network, pd.DataFrame(history), epoch, None, diverged)
        lifeless = lifeless + 1 if _all_alike(outputs) else 0
        if lifeless >= LIFELESS_EPOCHS or (lifeless and epoch == epochs):
            diverged = f"from epoch {epoch - lifeless + 1} on, nearly every image got the same output"
            return Trained(network, pd.DataFrame(history), epoch, None, diverged)

        score = area if settings.classifies else -held_loss
        if (score > best or settings.keep == "last") and not lifeless:
            best, kept = score, epoch
            weights = {name: value.clone() for name, value in learner.learning.state_dict().items()}
        if epoch == epochs or time.monotonic() - reported > PROGRESS_EVERY_S:
            reported = time.monotonic()
            log.info("epoch %d/%d: loss %.3f, validation loss %.3f and AUC %.3f", epoch, epochs, loss, held_loss, area)

    learner.learning.load_state_dict(weights)
    return Trained(network, pd.DataFrame(history), kept, best, None)
