"""Trains the copies of the outlining network, each without a third of the patients."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from joblib import Parallel, delayed
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional

from nodulelab.builtin.settings import OUTLINES
from nodulelab.cohorts.cohort import Cohort
from nodulelab.imaging.cutting import stored_masks, visit
from nodulelab.networks.devices import prepare_device
from nodulelab.networks.precision import has_bfloat16
from nodulelab.outlining.unet import UNet
from nodulelab.runtime.job import usable_cores
from training.data import read_stacks
from training.patients import COPIES, spared_by
from training.stacks import Stack, draw_field

BATCH, STEPS = 8, 5000


def _loss(logits: Tensor, targets: Tensor) -> Tensor:
    chances, targets = logits.sigmoid().flatten(1), targets.flatten(1)
    dice = (2 * (chances * targets).sum(1) + 20) / ((chances.square() + targets.square()).sum(1) + 20)
    return 3 * functional.binary_cross_entropy_with_logits(logits.flatten(1), targets) + 1 - dice.mean()


def train_outliner(stacks: Sequence[Stack], readers: np.ndarray, steps: int, seed: int) -> UNet:
    """A nodule is drawn the more often the more readers outlined it, and the larger it is, as large ones are few."""
    torch.manual_seed(seed)
    place = prepare_device(threads=1).place
    rng, network = np.random.default_rng(seed), UNet().to(place)
    torch.nn.init.constant_(network.head.bias, -3)  # type: ignore[arg-type]
    weights = np.minimum(readers, 4) ** 0.7 * np.sqrt([stack.diameter_mm for stack in stacks])
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.005, steps, pct_start=0.08, anneal_strategy="linear")
    losses = []
    for step in range(1, steps + 1):
        rows = rng.choice(len(stacks), BATCH, p=weights / weights.sum()).tolist()
        drawn = [draw_field(stacks[row], rng) for row in rows]
        inputs, targets = (torch.stack(each).to(place) for each in zip(*drawn, strict=True))
        with torch.autocast(place.type, torch.bfloat16, enabled=has_bfloat16(place)):
            logits = network(inputs)
        (loss := _loss(logits, targets)).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        losses.append(loss.item())
        if step % 500 == 0:
            print(f"step {step} of {steps}: loss {np.mean(losses[-500:]):.3f}", flush=True)
    return network.cpu().eval()


def _train_copy(cohort: Cohort, copy: int) -> None:
    masks, rng = [mask for mask in stored_masks(cohort.locations) if mask], np.random.default_rng(copy)
    rows = np.flatnonzero(~cohort.nodules["patient_id"].map(spared_by).isin([copy, -1]))
    stacks = visit(cohort.locations.iloc[rows], lambda row, site: Stack.of(site, masks[rows[row]], rng))
    network = train_outliner(list(stacks.values()), cohort.nodules["n_readers"].to_numpy()[rows], STEPS, seed=copy)
    weights = {name: value.contiguous() for name, value in network.state_dict().items()}
    save_file(weights, OUTLINES / f"{copy}.safetensors")


def outlines(data: Path, scratch: Path) -> None:
    cohort = read_stacks(data, scratch)
    Parallel(min(COPIES, usable_cores()))(delayed(_train_copy)(cohort, copy) for copy in range(COPIES))
