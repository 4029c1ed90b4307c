"""An architecture with its input scaling and its output layer, and running it on images."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from nodulelab.networks.architectures import ARCHITECTURES
from nodulelab.networks.views import Views, eight_sides

INFERENCE_BATCH = 32


class Network(nn.Module):
    """`outputs` counts the classes, or with `soft` the rating targets, of which the first is the score."""

    mean: Tensor
    spread: Tensor

    def __init__(self, settings: Mapping[str, Any], shape: Sequence[int], outputs: int, soft: bool = False) -> None:
        super().__init__()
        self.reconstructs, self.soft = settings["architecture"] == "autoencoder", soft
        self.views = Views(settings) if "field_mm" in settings else None
        blank = self.eval().look(torch.zeros(1, *shape))
        self.register_buffer("mean", torch.zeros(blank.shape[1], 1, 1))
        self.register_buffer("spread", torch.ones(blank.shape[1], 1, 1))
        self.body = ARCHITECTURES[settings["architecture"]](blank.shape[1], settings)
        with torch.no_grad():
            width = self.body.eval()(blank).shape[1]
        self.head: nn.Module = nn.Linear(width, outputs)
        if self.reconstructs:
            self.head = nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, blank.numel()))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def start_from(self, path: str | Path) -> None:
        """Take over ImageNet's weights. Each channel gets an equal part of the colour filters' sum."""
        weights, channels = load_file(path), len(self.mean)
        weights["conv1.weight"] = weights["conv1.weight"].sum(1, keepdim=True).repeat(1, channels, 1, 1) / channels
        self.body.load_state_dict({name: weights[name] for name in self.body.state_dict()})

    def look(self, images: Tensor) -> Tensor:
        """The pixels that the layers get."""
        with torch.autocast(images.device.type, enabled=False):
            return images if self.views is None else self.views(images)

    def scaled(self, pixels: Tensor) -> Tensor:
        scaled = (pixels - self.mean) / self.spread
        # With one channel, only explicit strides tell the convolutions to work channels-last.
        return torch.empty_like(scaled, memory_format=torch.channels_last).copy_(scaled)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The embedding and the outputs."""
        embedding = self.body(self.scaled(pixels))
        return embedding, self.head(embedding)

    def loss(self, outputs: Tensor, images: Tensor, targets: Tensor) -> Tensor:
        if self.reconstructs:
            return functional.mse_loss(outputs.float(), self.scaled(images).flatten(1))
        if not self.soft:
            return functional.cross_entropy(outputs.float(), targets)
        known = ~targets.isnan()
        losses = functional.binary_cross_entropy_with_logits(
            outputs.float(), targets.nan_to_num(), known.float(), reduction="none"
        )
        return losses[:, 0].mean() + losses[:, 1:].mean()

    @torch.no_grad()
    def infer(self, images: Tensor, all_sides: bool = True) -> tuple[Tensor, Tensor]:
        """A network that trained on every rotation gives the mean over eight."""
        self.eval()
        embeddings: list[Tensor] = []
        outputs: list[Tensor] = []
        for batch in images.split(INFERENCE_BATCH):
            pixels = self.look(batch.to(self.mean.device))
            results = [self(side) for side in (eight_sides(pixels) if self.views and all_sides else [pixels])]
            for gathered, values in zip((embeddings, outputs), zip(*results, strict=True), strict=True):
                gathered.append(torch.stack(values).float().mean(0))
        return torch.cat(embeddings), torch.cat(outputs)

    def raw_scores(self, outputs: Tensor) -> np.ndarray:
        """Log-odds for two classes, log-probabilities for more."""
        if self.soft:
            return outputs[:, :1].cpu().numpy()
        raw = outputs[:, 1:] - outputs[:, :1] if outputs.shape[1] == 2 else outputs.log_softmax(1)
        return raw.cpu().numpy()

    def save(self, path: str | Path) -> None:
        save_file(
            {name: value.cpu().contiguous() for name, value in self.state_dict().items()},
            path,
            {"soft": "yes" * self.soft},
        )

    @classmethod
    def load(cls, path: str | Path, settings: Mapping[str, Any], shape: Sequence[int]) -> Self:
        weights = load_file(path)
        with safe_open(path, "pt") as file:
            soft = bool((file.metadata() or {}).get("soft"))
        network = cls(settings, shape, len(weights.get("head.bias", ())) or 1, soft)
        network.load_state_dict(weights)
        return network
