"""Trains the copies of the outlining network, each without a third of the patients."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional

from nodulelab.builtin.settings import OUTLINES
from nodulelab.imaging.cutting import stored_masks, visit
from nodulelab.networks.precision import has_bfloat16
from nodulelab.outlining.unet import UNet
from training.data import read_stacks
from training.patients import COPIES, spared_by
from training.stacks import Stack, draw_field

BATCH, STEPS = 8, 8000


def _loss(logits: Tensor, targets: Tensor) -> Tensor:
    chances, targets = logits.sigmoid().flatten(1), targets.flatten(1)
    dice = (2 * (chances * targets).sum(1) + 20) / ((chances.square() + targets.square()).sum(1) + 20)
    return 3 * functional.binary_cross_entropy_with_logits(logits.flatten(1), targets) + 1 - dice.mean()


def train_outliner(stacks: Sequence[Stack], readers: np.ndarray, steps: int, seed: int) -> UNet:
    """A nodule is drawn the more often the more readers outlined it, and the larger it is, as large ones are few."""
    torch.manual_seed(seed)
    rng, network = np.random.default_rng(seed), UNet()
    torch.nn.init.constant_(network.head.bias, -3)  # type: ignore[arg-type]
    weights = np.minimum(readers, 4) ** 0.7 * np.sqrt([stack.diameter_mm for stack in stacks])
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.005, steps, pct_start=0.08, anneal_strategy="linear")
    losses = []
    for step in range(1, steps + 1):
        drawn = [draw_field(stacks[row], rng) for row in rng.choice(len(stacks), BATCH, p=weights / weights.sum())]
        inputs, targets = map(torch.stack, zip(*drawn, strict=True))
        with torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16(inputs.device)):
            logits = network(inputs)
        (loss := _loss(logits, targets)).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        losses.append(loss.item())
        if step % 500 == 0:
            print(f"step {step} of {steps}: loss {np.mean(losses[-500:]):.3f}", flush=True)
    return network.eval()


def outlines(data: Path, scratch: Path) -> None:
    cohort, rng = read_stacks(data, scratch), np.random.default_rng(0)
    masks = [mask for mask in stored_masks(cohort.locations) if mask]
    stacks = visit(cohort.locations, lambda row, site: Stack.of(site, masks[row], rng))
    spared, readers = cohort.nodules["patient_id"].map(spared_by), cohort.nodules["n_readers"].to_numpy()
    OUTLINES.mkdir(exist_ok=True)
    for copy in range(COPIES):
        rows = np.flatnonzero(~spared.isin([copy, -1]))
        weights = train_outliner([stacks[row] for row in rows.tolist()], readers[rows], STEPS, seed=copy).state_dict()
        save_file({name: value.contiguous() for name, value in weights.items()}, OUTLINES / f"{copy}.safetensors")
