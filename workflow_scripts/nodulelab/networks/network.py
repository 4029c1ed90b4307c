"""An architecture with its input scaling and its output layer, and running it on images."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from nodulelab.guards.errors import InputError
from nodulelab.methods.code import blamed_on, whereabouts
from nodulelab.networks.devices import gpu_memory_explained
from nodulelab.networks.pictures import Images
from nodulelab.networks.settings import Architecture, Augmented
from nodulelab.networks.views import Views

INFERENCE_BATCH = 32
# More than one, so that an embedding which has lost its first axis shows.
BLANK_IMAGES = 3


@contextmanager
def running(settings: Architecture) -> Iterator[None]:
    """Around whatever runs an architecture's own code."""
    blame = blamed_on(settings.reference, loaded=True) if settings.runs_users_code else nullcontext()
    with blame, gpu_memory_explained():
        yield


def fault(settings: Architecture, what: str) -> InputError:
    place = f" ({whereabouts(settings.reference)})" if settings.runs_users_code else ""
    return InputError(f"{settings.name}{place} {what}")


def _described(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"{' x '.join(map(str, value.shape)) or 'a single value'} of {str(value.dtype).removeprefix('torch.')}"
    return "None" if value is None else f"a {type(value).__name__}"


def _layers(settings: Architecture, channels: int, start: Path | None) -> nn.Module:
    build = settings.implementation()
    if start is not None:
        try:
            return build(channels, **settings.layer_arguments, start=load_file(start))
        except (SafetensorError, KeyError, RuntimeError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"{start} does not hold the weights of {settings.name}: {cause}\nDelete it and run again."
            ) from error
    with running(settings):
        layers = build(channels, **settings.layer_arguments)
    if not isinstance(layers, nn.Module):
        raise fault(settings, f"must return a torch.nn.Module, but returned {_described(layers)}.")
    return layers


class Network(nn.Module):
    """`outputs` counts the classes, or with `soft` the rating targets, of which the first is the score.

    `shape` is that of one image, and `start` a file of pretrained weights.
    """

    mean: Tensor
    spread: Tensor

    def __init__(
        self, settings: Architecture, shape: Sequence[int], outputs: int, soft: bool = False, start: Path | None = None
    ) -> None:
        super().__init__()
        self.settings, self.shape, self.soft = settings, shape, soft
        self.views = Views(settings) if isinstance(settings, Augmented) else None
        channels, *sides = shape
        self.register_buffer("mean", torch.zeros(channels, *[1] * len(sides)))
        self.register_buffer("spread", torch.ones_like(self.mean))
        self.body = _layers(settings, channels, start)
        self.layout = torch.contiguous_format
        # Lazy layers take their sizes from this first pass.
        with torch.no_grad():
            blank = self.eval().look(torch.zeros(BLANK_IMAGES, *shape))
            width = self.embed(blank).shape[1]
        self.widths = width, outputs if settings.classifies else blank[0].numel()
        self.head: nn.Module = nn.Linear(width, outputs)
        if not settings.classifies:
            self.head = nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, self.widths[1]))
        if settings.channels_last:
            self.layout = torch.channels_last_3d if len(sides) == 3 else torch.channels_last
            self.body.to(memory_format=self.layout)

    def look(self, images: Tensor) -> Tensor:
        """The pixels that the layers get."""
        with torch.autocast(images.device.type, enabled=False):
            return images if self.views is None else self.views(images)

    def scaled(self, pixels: Tensor) -> Tensor:
        scaled = (pixels - self.mean) / self.spread
        # With one channel, only explicit strides tell the convolutions which layout to work in.
        return torch.empty_like(scaled, memory_format=self.layout).copy_(scaled)

    def embed(self, pixels: Tensor) -> Tensor:
        if len(pixels) == 1 and self.settings.runs_users_code:
            # Many modules end in `.squeeze()`, which takes a single image's first axis too.
            return self.embed(torch.cat([pixels, pixels]))[:1]
        with running(self.settings):
            found = self.body(self.scaled(pixels))
        flat = isinstance(found, Tensor) and found.ndim == 2 and len(found) == len(pixels) and found.numel()
        if not flat or not found.is_floating_point():
            raise fault(
                self.settings,
                f"must give one row of floating-point numbers for each image, but made {_described(found)} from "
                f"{_described(pixels)}. End it with pooling or torch.nn.Flatten().",
            )
        return found.float()

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The embedding and the outputs."""
        embedding = self.embed(pixels)
        return embedding, self.head(embedding)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        if not self.settings.classifies:
            return functional.mse_loss(outputs.float(), targets)
        if not self.soft:
            return functional.cross_entropy(outputs.float(), targets)
        known = ~targets.isnan()
        losses = functional.binary_cross_entropy_with_logits(
            outputs.float(), targets.nan_to_num(), known.float(), reduction="none"
        )
        return losses[:, 0].mean() + losses[:, 1:].mean()

    def inference_batches(self, rows: Tensor) -> tuple[Tensor, ...]:
        return rows.split(min(INFERENCE_BATCH, self.settings.batch_size)) if len(rows) else ()

    @torch.no_grad()
    def infer(self, images: Images | Tensor) -> tuple[Tensor, Tensor]:
        """The embeddings and the outputs, on the CPU. A network that trained on every rotation averages eight."""
        self.eval()
        embeddings, outputs = (torch.empty(len(images), width) for width in self.widths)
        for rows in self.inference_batches(torch.arange(len(images))):
            pixels = self.look(images[rows])
            results = [self(side) for side in (self.views.sides(pixels) if self.views else [pixels])]
            embeddings[rows], outputs[rows] = (torch.stack(each).mean(0).cpu() for each in zip(*results, strict=True))
        return embeddings, outputs

    def raw_scores(self, outputs: Tensor) -> np.ndarray:
        """Log-odds for two classes, log-probabilities for more."""
        if self.soft:
            return outputs[:, :1].cpu().numpy()
        raw = outputs[:, 1:] - outputs[:, :1] if outputs.shape[1] == 2 else outputs.log_softmax(1)
        return raw.cpu().numpy()

    def save(self, path: str | Path) -> None:
        with running(self.settings):
            # Copies, because safetensors refuses weights that layers share.
            weights = {
                name: value.to("cpu", copy=True, memory_format=torch.contiguous_format)
                for name, value in self.state_dict().items()
            }
        save_file(weights, path, {"soft": "yes" * self.soft})

    @classmethod
    def load(cls, path: str | Path, settings: Architecture, shape: Sequence[int]) -> Self:
        weights = load_file(path)
        with safe_open(path, "pt") as file:
            soft = bool((file.metadata() or {}).get("soft"))
        network = cls(settings, shape, len(weights.get("head.bias", ())) or 1, soft)
        with running(settings):
            network.load_state_dict(weights)
        return network
