"""Looks at a crop through a fixed field of view: jittered in training, from eight sides afterwards."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

SHIFT_MM = 1.0


class Views(nn.Module):
    """The middle `field_mm` of a crop become `input_px` pixels."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__()
        self.size_px, self.zoom = settings["input_px"], settings["zoom"]
        crop = settings["crop"]
        self.crop_mm = crop["size_px"] * crop["spacing_mm"]
        self.share = settings["field_mm"] / self.crop_mm
        # In grid_sample's coordinates, which run from -1 to 1, the nodule is half a pixel off centre.
        self.centre = (2 * (crop["size_px"] // 2) + 1) / crop["size_px"] - 1

    def forward(self, images: Tensor) -> Tensor:
        count, device = len(images), images.device
        turn = torch.eye(2, device=device).expand(count, 2, 2)
        shift = torch.full((count, 2, 1), self.centre, device=device)
        if self.training:
            angle, mirror, scale = torch.rand(3, count, device=device)
            cos, sin, side = torch.cos(2 * math.pi * angle), torch.sin(2 * math.pi * angle), (mirror > 0.5) * 2 - 1
            turn = torch.stack([side * cos, -sin, side * sin, cos], 1).view(count, 2, 2)
            turn = turn * ((1 + self.zoom) ** (2 * scale - 1))[:, None, None]
            shift = shift + torch.randn_like(shift) * 2 * SHIFT_MM / self.crop_mm
        size = [count, 1, self.size_px, self.size_px]
        grid = functional.affine_grid(torch.cat([turn * self.share, shift], 2), size, align_corners=False)
        return functional.grid_sample(images, grid, align_corners=False)


def eight_sides(images: Tensor) -> list[Tensor]:
    return [side.rot90(quarter, (2, 3)) for side in (images, images.flip(3)) for quarter in range(4)]
