"""Looks at a crop through a fixed field of view: jittered in training, from eight sides afterwards."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from nodulelab.networks.settings import Augmented

SHIFT_MM = 1.0


def _turns_of_planes(count: int, place: torch.device) -> Tensor:
    angle, mirror = torch.rand(2, count, device=place)
    cos, sin, side = torch.cos(2 * math.pi * angle), torch.sin(2 * math.pi * angle), (mirror > 0.5) * 2 - 1
    return torch.stack([side * cos, -sin, side * sin, cos], 1).view(count, 2, 2)


def _turns_of_cubes(count: int, place: torch.device) -> Tensor:
    """Every rotation is equally likely, and half are mirrored: three random directions, made perpendicular."""
    directions, lengths = torch.linalg.qr(torch.randn(count, 3, 3))
    return (directions * lengths.diagonal(dim1=1, dim2=2).sign()[:, None]).to(place)


def _as_by_other_scanners(grey: Tensor) -> Tensor:
    """Values run from 0 to 1 over the window. Half of the images get no noise."""
    flat, sides = grey.ndim == 4, grey.shape[2:]
    sharpness, contrast, level, noise = torch.randn(4, len(grey), *[1] * (grey.ndim - 1), device=grey.device)
    blurred = (functional.avg_pool2d if flat else functional.avg_pool3d)(grey, 3, 1, 1, count_include_pad=False)
    coarse = torch.randn(*grey.shape[:2], *(3 * side // 4 for side in sides), device=grey.device)
    grain = functional.interpolate(coarse, sides, mode="bilinear" if flat else "trilinear")
    grey = grey + 0.7 * sharpness * (grey - blurred)
    return grey * (1 + 0.05 * contrast) + 0.015 * level + 0.025 * noise.clamp(min=0) * grain


class Views(nn.Module):
    """The middle `field_mm` of a crop become `input_px` pixels."""

    def __init__(self, settings: Augmented) -> None:
        super().__init__()
        crop = settings.crop
        self.axes = 3 if crop.view == "volume" else 2
        self.side_px, self.share, self.zoom = settings.side_px, settings.field_share, settings.zoom
        # Where pixels keep the scan's own size, one of them stands in for a millimetre.
        self.crop_mm = crop.size_px * (crop.spacing_mm or 1)
        # In grid_sample's coordinates, which run from -1 to 1, the nodule is half a pixel off centre.
        self.centre = (2 * (crop.size_px // 2) + 1) / crop.size_px - 1 if settings.field_mm else 0.0
        self.channels = settings.channel_names
        self.varies_quality = settings.vary_quality
        self.shows_the_crop = not settings.field_mm and self.side_px == crop.size_px

    def forward(self, images: Tensor) -> Tensor:
        if self.shows_the_crop and not self.training:
            return images
        count, place = len(images), images.device
        turn = torch.eye(self.axes, device=place).expand(count, -1, -1)
        shift = torch.full((count, self.axes, 1), self.centre, device=place)
        if self.training:
            turn = (_turns_of_cubes if self.axes == 3 else _turns_of_planes)(count, place)
            turn = turn * ((1 + self.zoom) ** (2 * torch.rand(count, device=place) - 1))[:, None, None]
            shift = shift + torch.randn_like(shift) * 2 * SHIFT_MM / self.crop_mm
        size = [count, 1, *[self.side_px] * self.axes]
        grid = functional.affine_grid(torch.cat([turn * self.share, shift], 2), size, align_corners=False)
        pixels = functional.grid_sample(images, grid, align_corners=False)
        if self.training and self.varies_quality:
            parts = zip(self.channels, pixels.chunk(len(self.channels), 1), strict=True)
            pixels = torch.cat([_as_by_other_scanners(part) if name == "grey" else part for name, part in parts], 1)
        return pixels

    def sides(self, pixels: Tensor) -> Iterator[Tensor]:
        """A plane's four quarter turns with their mirror images, or a cube mirrored along any of its axes."""
        if self.axes == 3:
            return (pixels.flip(axes) for axes in ((), (2,), (3,), (4,), (2, 3), (2, 4), (3, 4), (2, 3, 4)))
        return (side.rot90(quarter, (2, 3)) for side in (pixels, pixels.flip(3)) for quarter in range(4))
