"""What the outlining network sees: a cube of the scan, whose width follows the nodule's."""

import math

import torch
from torch import Tensor

SHAPE = (16, 32, 32)
FIRST_WIDTH_MM = 32.0
NARROWEST_MM = 14.0
WIDTH_PER_DIAMETER = 2.1
# Each sample's offset from the middle, in widths of the field, as (depth, down, across).
LINES = [(torch.arange(count) + 0.5) / count - 0.5 for count in SHAPE]
OFFSETS = torch.stack(torch.meshgrid(*LINES, indexing="ij"), -1)
POINT_SPREAD = 0.08


def network_inputs(hu: Tensor, point: Tensor, width_mm: float, pixel_mm: float, slice_mm: float) -> Tensor:
    """Two windows of the field, the point (an offset like `OFFSETS`), and how coarse the scan is against the field.

    The last two stop growing for wide fields, so that a mass looks like a nodule that overflows its field.
    """
    lung, soft_tissue = ((hu + 1000) / 700).clamp(0, 2) - 1, ((hu - 50) / 250).clamp(-1, 2)
    near_point = torch.exp(-(OFFSETS - point).square().sum(-1) / (2 * POINT_SPREAD**2))
    samples_mm = (width_mm / SHAPE[1], width_mm / SHAPE[0])
    ratios = (min(max(step / own, 0.1), 1.5) for step, own in zip(samples_mm, (pixel_mm, slice_mm), strict=True))
    return torch.stack([lung, soft_tissue, 2 * near_point, *(torch.full(SHAPE, math.log(r)) for r in ratios)], -1)
