"""Each architecture is a function that returns the layers up to the embedding.

Pooling comes before ReLU: the result is the same, and ReLU sees a quarter of the values.
"""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Settings = Mapping[str, Any]


class Flatten(nn.Module):
    """Flattens channels last, which is how the maps lie in memory."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.movedim(1, -1).flatten(1)


class Dropout(nn.Dropout):
    """Decides eight values with each random number; drawing one for each took a fifth of a CPU's epoch."""

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or values.is_cuda:
            return super().forward(values)
        last = values.movedim(1, -1)
        draws = torch.empty(last.numel() // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
        cut = min(255, round(self.p * 256))
        keep = draws.view(torch.uint8)[: last.numel()].view(last.shape).ge_(cut).to(values.dtype)
        return values * keep.mul_(256 / (256 - cut)).movedim(-1, 1)


def _pooled(inputs: int, outputs: int, kernel: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel), nn.MaxPool2d(2), nn.ReLU(inplace=True)]


def _dense(width: int) -> list[nn.Module]:
    return [nn.LazyLinear(width), nn.ReLU(inplace=True)]


def three_block(channels: int, settings: Settings) -> nn.Module:
    maps, kernel = settings["maps"], settings["kernel"]
    blocks = [_pooled(a, b, kernel) for a, b in ((channels, maps), (maps, 2 * maps), (2 * maps, 4 * maps))]
    return nn.Sequential(*(layer for block in blocks for layer in block), Flatten(), *_dense(settings["hidden"]))


def _branch(channels: int, settings: Settings, short: bool = False) -> nn.Sequential:
    first, maps, kernel = settings["first_maps"], settings["maps"], settings["kernel"]
    return nn.Sequential(
        *([] if short else [nn.Conv2d(channels, first, kernel), nn.ReLU(inplace=True)]),
        *_pooled(channels if short else first, maps, kernel),
        Dropout(settings["dropout"]),
        *_pooled(maps, maps, kernel),
        Dropout(settings["dropout"]),
        Flatten(),
    )


def single_branch(channels: int, settings: Settings) -> nn.Module:
    return nn.Sequential(*_branch(channels, settings), *_dense(settings["hidden"]), Dropout(settings["dense_dropout"]))


class Branches(nn.ModuleList):
    def forward(self, images: Tensor) -> Tensor:
        parts = (part.contiguous(memory_format=torch.channels_last) for part in images.chunk(len(self), 1))
        return torch.cat([branch(part) for branch, part in zip(self, parts, strict=True)], 1)


def multi_branch(channels: int, settings: Settings) -> nn.Module:
    names = settings["channels"].split("+")
    branches = Branches(
        _branch(channels // len(names), settings, settings["short_branches"] and name != "grey") for name in names
    )
    return nn.Sequential(branches, *_dense(settings["hidden"]), Dropout(settings["dense_dropout"]))


def resnet(channels: int, settings: Settings) -> nn.Module:
    """The small-image ResNet: three stages from 16 maps, of bottleneck blocks from depth 164."""
    from torchvision.models.resnet import BasicBlock, Bottleneck, conv1x1, conv3x3

    block, layers_per_block = (Bottleneck, 3) if settings["depth"] >= 164 else (BasicBlock, 2)
    layers: list[nn.Module] = [conv3x3(channels, 16), nn.BatchNorm2d(16), nn.ReLU(inplace=True)]
    width = 16
    for stage, planes in enumerate((16, 32, 64)):
        for index in range((settings["depth"] - 2) // (3 * layers_per_block)):
            stride, wider = 2 if stage and not index else 1, planes * block.expansion
            shortcut = nn.Sequential(conv1x1(width, wider, stride), nn.BatchNorm2d(wider)) if wider != width else None
            layers.append(block(width, planes, stride, shortcut))
            # Each block starts as the identity, which lets the deep forms learn within few epochs.
            nn.init.zeros_(layers[-1].get_parameter(f"bn{layers_per_block}.weight"))
            width = wider
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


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


def multi_crop(channels: int, settings: Settings) -> nn.Module:
    maps = settings["maps"]
    layers = [nn.Conv2d(channels, maps, 3, padding=1), MultiCropPool(), nn.ReLU(inplace=True)]
    for inputs in (3 * maps, maps):
        layers += [nn.Conv2d(inputs, maps, 3, padding=1), nn.MaxPool2d(2), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, Flatten(), *_dense(settings["hidden"]))


class CentreAndWhole(nn.Module):
    """The maps' means over the middle, where the nodule is, and over everything."""

    def forward(self, maps: Tensor) -> Tensor:
        side = maps.shape[-1]
        middle = slice((side - 1) // 2, side // 2 + 1)
        return torch.cat([maps[..., middle, middle].mean((2, 3)), maps.mean((2, 3))], 1)


def compact(channels: int, settings: Settings) -> nn.Module:
    """Three stages of two convolutions with batch normalisation."""
    layers: list[nn.Module] = []
    for stage in range(3):
        maps = settings["maps"] * 2**stage
        layers += [nn.Conv2d(channels, maps, 3, padding=1, bias=False), nn.BatchNorm2d(maps), nn.ReLU(inplace=True)]
        layers += [
            nn.Conv2d(maps, maps, 3, padding=1, bias=False),
            nn.MaxPool2d(2),
            nn.BatchNorm2d(maps),
            nn.ReLU(inplace=True),
        ]
        channels = maps
    return nn.Sequential(*layers, CentreAndWhole(), Dropout(settings["dropout"]))


def pretrained(channels: int, settings: Settings) -> nn.Module:
    """ResNet-18 up to its third stage, under the names that ImageNet's weights have."""
    from torchvision.models import resnet18

    whole = resnet18()
    whole.conv1 = nn.Conv2d(channels, 64, 7, 2, 3, bias=False)
    names = ("conv1", "bn1", "maxpool", "relu", "layer1", "layer2", "layer3")
    return nn.Sequential(OrderedDict({name: whole.get_submodule(name) for name in names}, pool=CentreAndWhole()))


def autoencoder(channels: int, settings: Settings) -> nn.Module:
    return nn.Sequential(Flatten(), *_dense(2 * settings["hidden"]), nn.LazyLinear(settings["hidden"]))


ARCHITECTURES: dict[str, Callable[[int, Settings], nn.Module]] = {
    "three_block": three_block,
    "single_branch": single_branch,
    "multi_branch": multi_branch,
    "resnet": resnet,
    "multi_crop": multi_crop,
    "autoencoder": autoencoder,
    "compact": compact,
    "pretrained": pretrained,
}
