"""Each architecture is a function of the number of channels and its settings, and returns layers up to the embedding.

Pooling comes before ReLU: the result is the same, and ReLU sees a quarter of the values.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional


class Flatten(nn.Module):
    """Flattens channels last, which is how the maps lie in memory."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.movedim(1, -1).flatten(1)


class MapDropout(nn.Dropout):
    """Dropout with numpy's random numbers. On a CPU, PyTorch's own make paper B's networks a fifth slower."""

    def forward(self, maps: Tensor) -> Tensor:
        if not self.training or not maps.is_cpu:
            return super().forward(maps)
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        draws = torch.from_numpy(rng.random(maps.movedim(1, -1).shape, np.float32)).movedim(-1, 1)
        return maps * draws.ge_(self.p).to(maps.dtype).div_(1 - self.p)


def _pooled(inputs: int, outputs: int, kernel: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel), nn.MaxPool2d(2), nn.ReLU(inplace=True)]


def _dense(width: int) -> list[nn.Module]:
    return [nn.LazyLinear(width), nn.ReLU(inplace=True)]


def three_block(channels: int, *, maps: int, kernel: int, hidden: int) -> nn.Module:
    blocks = [_pooled(a, b, kernel) for a, b in ((channels, maps), (maps, 2 * maps), (2 * maps, 4 * maps))]
    return nn.Sequential(*(layer for block in blocks for layer in block), Flatten(), *_dense(hidden))


def _branch(channels: int, short: bool, *, first_maps: int, maps: int, kernel: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(
        *([] if short else [nn.Conv2d(channels, first_maps, kernel), nn.ReLU(inplace=True)]),
        *_pooled(channels if short else first_maps, maps, kernel),
        MapDropout(dropout),
        *_pooled(maps, maps, kernel),
        MapDropout(dropout),
        Flatten(),
    )


def single_branch(channels: int, *, hidden: int, dense_dropout: float, **branch: Any) -> nn.Module:
    return nn.Sequential(*_branch(channels, short=False, **branch), *_dense(hidden), nn.Dropout(dense_dropout))


class Branches(nn.ModuleList):
    def forward(self, images: Tensor) -> Tensor:
        parts = (part.contiguous(memory_format=torch.channels_last) for part in images.chunk(len(self), 1))
        return torch.cat([branch(part) for branch, part in zip(self, parts, strict=True)], 1)


def multi_branch(
    channels: int, *, names: Sequence[str], short_branches: bool, hidden: int, dense_dropout: float, **branch: Any
) -> nn.Module:
    branches = Branches(_branch(channels // len(names), short_branches and name != "grey", **branch) for name in names)
    return nn.Sequential(branches, *_dense(hidden), nn.Dropout(dense_dropout))


class MultiCropPool(nn.Module):
    """Stacks the whole map pooled twice, its central half pooled once, and its central quarter as it is."""

    def forward(self, maps: Tensor) -> Tensor:
        side, whole = maps.shape[-1] // 4, maps.shape[-1]
        parts = []
        for factor in (4, 2, 1):
            rest = whole - side * factor
            # Negative padding crops as slicing does, but its gradient stays channels-last.
            window = functional.pad(maps, [-(rest // 2), rest // 2 - rest] * 2) if rest else maps
            parts.append(functional.max_pool2d(window, factor))
        return torch.cat(parts, 1)


def multi_crop(channels: int, *, maps: int, hidden: int) -> nn.Module:
    layers = [nn.Conv2d(channels, maps, 3, padding=1), MultiCropPool(), nn.ReLU(inplace=True)]
    for inputs in (3 * maps, maps):
        layers += [nn.Conv2d(inputs, maps, 3, padding=1), nn.MaxPool2d(2), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, Flatten(), *_dense(hidden))


class CentreAndWhole(nn.Module):
    """The maps' means over the middle, where the nodule is, and over everything."""

    def forward(self, maps: Tensor) -> Tensor:
        axes = tuple(range(2, maps.ndim))
        middle = [slice((side - 1) // 2, side // 2 + 1) for side in maps.shape[2:]]
        return torch.cat([maps[:, :, *middle].mean(axes), maps.mean(axes)], 1)


def _three_stages(channels: int, maps: int, dropout: float, kinds: Sequence[Any], first_stride: int) -> nn.Module:
    convolution, pooling, normalisation = kinds
    layers: list[nn.Module] = []
    for width, stride in ((maps, first_stride), (2 * maps, 1), (4 * maps, 1)):
        layers += [convolution(channels, width, 3, stride, 1, bias=False), normalisation(width), nn.ReLU(inplace=True)]
        layers += [convolution(width, width, 3, 1, 1, bias=False), pooling(2)]
        layers += [normalisation(width), nn.ReLU(inplace=True)]
        channels = width
    return nn.Sequential(*layers, CentreAndWhole(), nn.Dropout(dropout))


def compact(channels: int, *, maps: int, dropout: float) -> nn.Module:
    """Three stages of two convolutions with batch normalisation."""
    return _three_stages(channels, maps, dropout, (nn.Conv2d, nn.MaxPool2d, nn.BatchNorm2d), first_stride=1)


def compact_3d(channels: int, *, maps: int, dropout: float) -> nn.Module:
    """The same on cubes. Its first convolution takes every second voxel, which leaves an eighth of the work."""
    return _three_stages(channels, maps, dropout, (nn.Conv3d, nn.MaxPool3d, nn.BatchNorm3d), first_stride=2)


def autoencoder(channels: int, *, hidden: int) -> nn.Module:
    return nn.Sequential(Flatten(), *_dense(2 * hidden), nn.LazyLinear(hidden))
