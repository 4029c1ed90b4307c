"""AdamW with its schedule. `torch.optim.AdamW` takes the same steps, but spends a second importing the compiler."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch.optim.adamw import adamw


class Optimiser:
    def __init__(self, parameters: Iterable[torch.Tensor], settings: Mapping[str, Any], steps: int) -> None:
        self.parameters = [each for each in parameters if each.requires_grad]
        self.settings, self.steps, self.taken = settings, steps, 0
        self.means, self.squares = ([torch.zeros_like(each) for each in self.parameters] for _ in range(2))
        self.counts = [torch.zeros((), device=each.device) for each in self.parameters]

    def _rate(self) -> float:
        if self.settings["schedule"] == "constant":
            return self.settings["learning_rate"]
        warmth = min((self.taken + 1) / (0.15 * self.steps + 1), 1.0)
        return self.settings["learning_rate"] * (warmth * (1 + math.cos(math.pi * self.taken / self.steps)) / 2)

    def descend(self, loss: torch.Tensor) -> None:
        # `backward` lays each gradient out like its parameter, as the fused step assumes.
        loss.backward()
        gradients = [each.grad for each in self.parameters if each.grad is not None]
        with torch.no_grad():
            adamw(
                self.parameters,
                gradients,
                self.means,
                self.squares,
                [],
                self.counts,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=self._rate(),
                weight_decay=self.settings["weight_decay"],
                eps=1e-8,
                maximize=False,
            )
        for each in self.parameters:
            each.grad = None
        self.taken += 1
