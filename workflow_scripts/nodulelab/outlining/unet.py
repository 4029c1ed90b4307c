"""The outlining network: a U-Net on a field of 16 x 32 x 32 samples.

Each 3D convolution is a 2D one within the planes and a 1D one across them. That takes under half the work, and
unlike PyTorch's 3D convolutions it trains reliably in bfloat16 on a CPU. Maps are (fields x planes) x channels x
rows x columns, with the channels last in memory.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

CHANNELS = 5
WIDTHS = (16, 32, 64, 96)


def _columns(maps: Tensor, fields: int) -> Tensor:
    """The same memory as fields x channels x planes x pixels."""
    planes, channels, rows, columns = maps.shape
    return maps.permute(0, 2, 3, 1).reshape(fields, planes // fields, rows * columns, channels).permute(0, 3, 1, 2)


def _planes(maps: Tensor, side: int) -> Tensor:
    return maps.permute(0, 2, 3, 1).reshape(-1, side, side, maps.shape[1]).permute(0, 3, 1, 2)


def _within(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    kernel = 3 if stride == 1 else 4
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)
    )


class Block(nn.Module):
    """A residual convolution in all three directions."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.within = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.across = nn.Conv2d(width, width, (3, 1), padding=(1, 0), bias=False)
        self.norm = nn.BatchNorm2d(width)

    def forward(self, maps: Tensor, fields: int) -> Tensor:
        mixed = _planes(self.across(_columns(self.within(maps), fields)), maps.shape[-1])
        return (self.norm(mixed) + maps).relu_()


class Level(nn.Module):
    """Halves the maps, works on them and on all coarser levels, and adds the result to what came in."""

    def __init__(self, widths: tuple[int, ...], halves_planes: bool) -> None:
        super().__init__()
        outer, width = widths[:2]
        self.halves_planes = halves_planes
        self.down = _within(outer, width, stride=2)
        self.before, self.after = Block(width), Block(width)
        self.inner = Level(widths[1:], halves_planes=True) if len(widths) > 2 else None
        self.up = nn.Conv2d(width, outer, 1)

    def forward(self, outer: Tensor, fields: int) -> Tensor:
        maps, side = outer, outer.shape[-1]
        if self.halves_planes:
            maps = _planes(functional.avg_pool2d(_columns(maps, fields), (2, 1)), side)
        maps = self.before(self.down(maps), fields)
        maps = self.up(self.after(self.inner(maps, fields) if self.inner else maps, fields))
        maps = functional.interpolate(maps, scale_factor=2.0)
        if self.halves_planes:
            maps = _planes(functional.interpolate(_columns(maps, fields), scale_factor=(2.0, 1.0)), side)
        return outer + maps


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.inner = _within(CHANNELS, WIDTHS[0]), Level(WIDTHS, halves_planes=False)
        self.last, self.head = Block(WIDTHS[0]), nn.Conv2d(WIDTHS[0], 1, 1)
        self.to(memory_format=torch.channels_last)

    def forward(self, inputs: Tensor) -> Tensor:
        """From fields x planes x rows x columns x channels, each sample's log-odds of being nodule."""
        fields = len(inputs)
        maps = self.inner(self.first(inputs.flatten(0, 1).permute(0, 3, 1, 2)), fields)
        return self.head(self.last(maps, fields)).float().reshape(inputs.shape[:-1])
