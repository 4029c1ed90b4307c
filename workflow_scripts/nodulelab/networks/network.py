"""An architecture with its input scaling and its output layer, and running it on images."""

import ctypes
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from nodulelab.networks.architectures import ARCHITECTURES

INFERENCE_BATCH = 32
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def prepare_device(threads: int) -> torch.device:
    torch.set_num_threads(threads)
    if torch.cuda.is_available():
        torch.backends.cudnn.deterministic = True
        return torch.device("cuda")
    if sys.platform == "linux":
        # glibc hands large blocks back to the system at once, and every batch then faults them in anew.
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
        ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)
    return torch.device("cpu")


def half_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the processor has it; emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


class Network(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self, settings: Mapping[str, Any], shape: Sequence[int], classes: int) -> None:
        super().__init__()
        self.reconstructs = settings["architecture"] == "autoencoder"
        self.register_buffer("mean", torch.zeros(shape[0], 1, 1))
        self.register_buffer("spread", torch.ones(shape[0], 1, 1))
        self.body = ARCHITECTURES[settings["architecture"]](shape[0], settings)
        with torch.no_grad():
            width = self.body.eval()(torch.zeros(1, *shape)).shape[1]
        self.head: nn.Module = nn.Linear(width, classes)
        if self.reconstructs:
            self.head = nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, int(np.prod(shape))))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def scaled(self, images: Tensor) -> Tensor:
        scaled = (images - self.mean) / self.spread
        # With one channel, only explicit strides tell the convolutions to work channels-last.
        return torch.empty_like(scaled, memory_format=torch.channels_last).copy_(scaled)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The embedding and the outputs."""
        embedding = self.body(self.scaled(images))
        return embedding, self.head(embedding)

    def loss(self, outputs: Tensor, images: Tensor, targets: Tensor) -> Tensor:
        if self.reconstructs:
            return functional.mse_loss(outputs.float(), self.scaled(images).flatten(1))
        return functional.cross_entropy(outputs.float(), targets)

    @torch.no_grad()
    def infer(self, images: Tensor) -> tuple[Tensor, Tensor]:
        self.eval()
        batches = [self(batch.to(self.mean.device)) for batch in images.split(INFERENCE_BATCH)]
        embeddings, outputs = zip(*batches, strict=True)
        return torch.cat(embeddings).float(), torch.cat(outputs).float()

    def raw_scores(self, outputs: Tensor) -> np.ndarray:
        """Log-odds for two classes, log-probabilities for more."""
        raw = outputs[:, 1:] - outputs[:, :1] if outputs.shape[1] == 2 else outputs.log_softmax(1)
        return raw.cpu().numpy()

    def save(self, path: str | Path) -> None:
        save_file({name: value.cpu().contiguous() for name, value in self.state_dict().items()}, path)

    @classmethod
    def load(cls, path: str | Path, settings: Mapping[str, Any], shape: Sequence[int], classes: int) -> Self:
        network = cls(settings, shape, classes)
        network.load_state_dict(load_file(path))
        return network
