"""Fields to learn outlines from, cut out of stacks of slices that end where their nodule ends.

A network that saw only such stacks would never learn to stop. So most fields come from a stack that is continued with
lung, and some get a simulated vessel or wall at the nodule's end, or are turned so that real surroundings lie there.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from nodulelab.imaging import masks
from nodulelab.imaging.cutting import Site, votes_in, voxel_mm
from nodulelab.imaging.scans import AIR_HU, Mask
from nodulelab.outlining import fields

CONTINUED_MM = 14
SHARES = {"as it is": 0.27, "flat": 0.1, "continued": 0.63}
EMPTY_SHARE = 0.08
THIN_MM = 1.5


def _without_nodule(hu: np.ndarray, nodule: np.ndarray) -> np.ndarray:
    """In each slice, the nodule's pixels take the values of their mirror images in its outline."""
    covered = ndimage.binary_dilation(nodule, iterations=2, axes=(1, 2))
    edge = ndimage.distance_transform_edt(covered, (1000, 1, 1), return_distances=False, return_indices=True)
    mirrored = np.clip(2 * edge - np.indices(hu.shape), 0, np.array(hu.shape)[:, None, None, None] - 1)
    return hu[tuple(np.where(covered[tuple(mirrored)], edge, mirrored))]


def _beyond(hu: np.ndarray, lung: np.ndarray, count: int, voxel: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Slices to follow the last: the earlier ones without their nodule, drifting sideways, after its fading trace."""
    order = np.pad(np.arange(len(hu)), (0, count), "symmetric")[len(hu) :]
    drift_px = rng.normal(0, 0.3, 2) * voxel[0] / voxel[1:]
    noise = 1.05 * np.median(np.abs(np.diff(lung[-1])))
    trace = ndimage.gaussian_filter(hu[-1] - lung[-1], 0.7).clip(0) * rng.uniform(
        0, 0.6 if voxel[0] < THIN_MM else 0.25
    )
    slices = [
        ndimage.shift(lung[index], (step + 1) * drift_px, order=1, mode="mirror")
        + trace * math.exp(-step * voxel[0] / 0.6)
        + ndimage.gaussian_filter(rng.normal(0, noise, trace.shape), 0.5)
        for step, index in enumerate(order)
    ]
    return np.stack(slices)


@dataclass(frozen=True)
class Stack:
    """`values` holds HU above air and the readers' outline, with `added` simulated slices at each end."""

    values: Tensor
    added: int
    voxel_mm: np.ndarray
    centre_mm: np.ndarray
    largest_slice_mm: float
    inside_mm: np.ndarray
    clear_mm: np.ndarray

    @classmethod
    def of(cls, site: Site, mask: Mask, rng: np.random.Generator) -> Stack:
        scan, zero = site.scan, np.zeros(3, int)
        hu, votes, voxel = scan.read_hu(zero, scan.shape), votes_in(mask, zero, scan.shape), voxel_mm(scan)
        lung, added = _without_nodule(hu, votes > 0), math.ceil(CONTINUED_MM / voxel[0])
        ends = [_beyond(hu[::way], lung[::way], added, voxel, rng)[::way] for way in (-1, 1)]
        inside = np.pad(masks.region(votes, "half"), [(added, added), (0, 0), (0, 0)])
        values = torch.from_numpy(np.stack([np.concatenate([ends[0], hu, ends[1]]) - AIR_HU, inside])).float()
        distances_mm = ndimage.distance_transform_edt(votes == 0, voxel)
        clear = rng.permutation(np.argwhere((distances_mm > 5) & (distances_mm < 20)))[:200] + np.array([added, 0, 0])
        inside_mm = np.argwhere(inside) * voxel
        largest_mm = (site.centre[0] + added) * voxel[0]
        return cls(values, added, voxel, inside_mm.mean(0), largest_mm, inside_mm, clear * voxel)

    @property
    def diameter_mm(self) -> float:
        return float((np.ptp(self.inside_mm, axis=0) + self.voxel_mm * [0.5, 1, 1]).max())

    def read(self, places_mm: Tensor, as_it_is: bool) -> Tensor:
        indices, shape = places_mm / torch.tensor(self.voxel_mm).float(), torch.tensor(self.values.shape[1:])
        first = torch.tensor([self.added, 0, 0])
        on_scan = ((indices >= first - 0.5) & (indices <= shape - first - 0.5)).all(-1)
        if as_it_is:
            indices = indices.clamp(first, shape - first - 1)
        grid = ((2 * indices + 1) / shape - 1).flip(-1)
        values = functional.grid_sample(self.values[None], grid[None], padding_mode="border", align_corners=False)[0]
        return values * on_scan if as_it_is else values


def _turn(stack: Stack, kind: str, rng: np.random.Generator) -> np.ndarray:
    turn = Rotation.from_euler("x", rng.uniform(0, 2 * math.pi)).as_matrix()
    if kind == "continued" and stack.voxel_mm[0] < THIN_MM and rng.random() < 0.35:
        turn = Rotation.random(rng=rng).as_matrix()
    return turn * rng.choice([-1, 1], 3) * np.exp(rng.normal(0, 0.06, 3))


def _width_mm(stack: Stack, rng: np.random.Generator) -> tuple[float, bool]:
    """As at a first look, which centres on the point; as when the nodule overflows its field; or fitted."""
    draw = rng.random()
    if draw < 0.2:
        return fields.FIRST_WIDTH_MM * math.exp(rng.normal(0, 0.08)), True
    if draw < 0.4 and stack.diameter_mm > 16:
        return stack.diameter_mm * rng.uniform(0.55, 1.4), True
    fitted = max(fields.NARROWEST_MM, fields.WIDTH_PER_DIAMETER * stack.diameter_mm)
    return fitted * math.exp(rng.normal(-0.05, 0.24)), False


def _neighbour(stack: Stack, places_mm: Tensor, rng: np.random.Generator) -> Tensor:
    """The share of each sample that a vessel from the nodule's end, or a wall against that end, takes."""
    way = rng.normal(0, 0.45, 3) + np.array([rng.choice([-1, 1]), 0, 0])
    way /= np.linalg.norm(way)
    reach_mm = ((stack.inside_mm - stack.centre_mm) @ way).max()
    offsets = places_mm - torch.tensor(stack.centre_mm).float()
    along = offsets @ torch.tensor(way).float()
    blur_mm = 0.3 + 0.2 * stack.voxel_mm[0] * abs(way[0])
    if rng.random() < 0.25:
        bend = (offsets.square().sum(-1) - along**2) * rng.normal(0, 0.008)
        return ((along + bend - reach_mm - stack.voxel_mm[0] * rng.uniform(0.4, 1)) / blur_mm).sigmoid()
    radius_mm = rng.uniform(0.5, float(np.clip(0.22 * stack.diameter_mm, 0.9, 2.8)))
    aside = (offsets - torch.tensor(rng.normal(0, 0.15 * stack.diameter_mm, 3)).float()).cross(
        torch.tensor(way).float().expand_as(offsets), -1
    )
    tube = ((radius_mm - aside.norm(dim=-1)) / 0.3).sigmoid() * min(1, 0.4 + 0.4 * radius_mm)
    return tube if rng.random() < 0.4 else tube * along.sigmoid()


def draw_field(stack: Stack, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """The network's inputs, and each sample's share of nodule."""
    kind = str(rng.choice(list(SHARES), p=list(SHARES.values())))
    (width_mm, at_point), turn = _width_mm(stack, rng), _turn(stack, kind, rng)
    point_mm = stack.centre_mm + rng.normal(0, 0.7, 3)
    if rng.random() < 0.3:
        point_mm += rng.uniform(0, 0.9) * (rng.choice(stack.inside_mm) - stack.centre_mm)
    middle_mm = point_mm if at_point else stack.centre_mm + rng.normal(0, 0.03 * width_mm, 3)
    if empty := rng.random() < EMPTY_SHARE and len(stack.clear_mm) > 0:
        middle_mm = point_mm = rng.choice(stack.clear_mm)
    places_mm = fields.OFFSETS @ torch.tensor(width_mm * turn.T).float() + torch.tensor(middle_mm).float()
    point = np.linalg.solve(turn, point_mm - middle_mm) / width_mm
    if kind == "flat":
        places_mm[..., 0], point[0] = stack.largest_slice_mm, 0
    hu, nodule = stack.read(places_mm, as_it_is=kind == "as it is")
    if kind == "continued" and not empty and rng.random() < 0.35:
        share = _neighbour(stack, places_mm, rng) * (1 - nodule)
        hu = hu + share * (rng.normal(1030, 30) - hu).clamp(min=0)
    hu = hu * rng.normal(1, 0.03) + rng.normal(0, 15) + torch.randn(hu.shape) * max(0, rng.normal(0, 25)) + AIR_HU
    slice_mm = math.inf if kind == "flat" else stack.voxel_mm[0]
    inputs = fields.network_inputs(hu, torch.tensor(point).float(), width_mm, stack.voxel_mm[1:].mean(), slice_mm)
    return inputs, nodule * (not empty)
