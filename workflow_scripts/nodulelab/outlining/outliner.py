"""From a point to a mask: looks at the nodule, fits the field to what it found, and looks again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from scipy import ndimage

from nodulelab.guards.errors import UnusableError
from nodulelab.imaging import masks
from nodulelab.imaging.cutting import Site, hu_reader, sample, voxel_mm
from nodulelab.imaging.scans import AIR_HU, SOLID_HU, Mask, Scan, nearest
from nodulelab.outlining import fields
from nodulelab.outlining.unet import UNet

NO_NODULE, TOO_LARGE = "no nodule at the point", "too large to outline"
# LIDC-IDRI's readers outlined only 3 of 2,069 nodules beyond this.
LARGEST_MM = 45.0
MOST_FITS = 6
MIRRORS = ((), (1, 2), (0, 1), (0, 2), (0,), (0, 1, 2))
LAST_LOOKS = len(MIRRORS)
# The chance from which a voxel is nodule. At one half, volumes are a twentieth smaller than the readers'.
INSIDE = 0.45
# A faint nodule may stay below that everywhere. It is then outlined at this share of its peak.
FAINTEST, SHARE_OF_PEAK = 0.2, 0.6
NEAR_MM = 3.0
# The last look must reach this peak. So must the first, unless the finding touches the point.
SURE, TOUCHING_MM = 0.5, 1.5


def load_network(path: Path) -> UNet:
    network = UNet()
    network.load_state_dict(load_file(path))
    return network.eval()


@dataclass(frozen=True)
class Field:
    """A cube in the scan's frame."""

    middle_mm: np.ndarray
    width_mm: float

    def hu(self, site: Site) -> np.ndarray:
        """A single plane is repeated along the depth."""
        lines = [self.middle_mm[axis] + self.width_mm * line.numpy() for axis, line in enumerate(fields.LINES)]
        if site.flat:
            lines[0] = np.full(fields.SHAPE[0], site.scan.depths_mm[nearest(site.centre[0])])
        return sample(site.scan, lines, [hu_reader(site.scan)])[0] + AIR_HU

    def voxels(self, scan: Scan) -> tuple[np.ndarray, np.ndarray]:
        """The start of the scan's box that the field covers, and the places of that box's voxels."""
        ends_mm = self.middle_mm + np.array([[-0.5], [0.5]]) * self.width_mm
        first, last = np.clip(nearest(scan.slice_at(ends_mm[:, 0])), 0, scan.shape[0] - 1)
        origins = scan.origins[first : last + 1]
        pixels = (ends_mm[:, None, 1:] - origins[:, 1:]) / scan.pixel_mm
        low, high = np.clip(nearest(np.array([pixels.min((0, 1)), pixels.max((0, 1))])), 0, scan.shape[1:] - 1)
        in_plane = np.mgrid[0:1, low[0] : high[0] + 1, low[1] : high[1] + 1].transpose(1, 2, 3, 0)
        return np.array([first, *low]), origins[:, None, None] + in_plane * [0, *scan.pixel_mm]


@dataclass(frozen=True)
class Finding:
    mask: Mask
    places_mm: np.ndarray
    peak: float
    gap_mm: float


@torch.inference_mode()
def _chances(networks: Sequence[UNet], site: Site, field: Field, point_mm: np.ndarray, looks: int) -> np.ndarray:
    """The mean over the networks and over mirror images."""
    inputs = fields.network_inputs(
        torch.from_numpy(field.hu(site)).float(),
        torch.from_numpy((point_mm - field.middle_mm) / field.width_mm).float(),
        field.width_mm,
        float(site.scan.pixel_mm.mean()),
        math.inf if site.flat else site.scan.slice_mm,
    )
    seen = [
        networks[look % len(networks)](inputs.flip(axes)[None])[0].sigmoid().flip(axes)
        for look, axes in enumerate(MIRRORS[:looks])
    ]
    return torch.stack(seen).mean(0).numpy()


def _look(networks: Sequence[UNet], site: Site, field: Field, point_mm: np.ndarray, looks: int) -> Finding | None:
    """The piece of nodule at the point, on the scan's own voxels."""
    start, places_mm = field.voxels(site.scan)
    indices = ((places_mm - field.middle_mm) / field.width_mm + 0.5) * fields.SHAPE - 0.5
    chances = _chances(networks, site, field, point_mm, looks)
    chances = ndimage.map_coordinates(chances, np.moveaxis(indices, -1, 0), order=1, mode="nearest")
    distances_mm = np.linalg.norm(places_mm - point_mm, axis=-1)
    near = distances_mm <= distances_mm.min() + max(NEAR_MM, field.width_mm / 8)
    if (peak := chances[near].max()) < FAINTEST:
        return None
    pieces = ndimage.label(chances > min(INSIDE, SHARE_OF_PEAK * peak), np.ones((3, 3, 3)))[0]
    inside = pieces == np.bincount(pieces[near & (pieces > 0)]).argmax()
    return Finding(masks.trimmed(inside, start), places_mm[inside], peak, distances_mm[inside].min())


def _fitted(found: Finding, site: Site) -> Field:
    low, high = found.places_mm.min(0), found.places_mm.max(0)
    sides_mm = high - low + voxel_mm(site.scan) * [0.5, 1, 1]
    return Field((low + high) / 2, max(fields.NARROWEST_MM, fields.WIDTH_PER_DIAMETER * sides_mm.max()))


def _nothing(site: Site, point_mm: np.ndarray) -> UnusableError:
    around = Field(point_mm, 12).hu(site)[fields.SHAPE[0] // 2]
    if (around > SOLID_HU).mean() > 0.9:
        return UnusableError(
            NO_NODULE,
            f"its point lies in solid tissue ({np.median(around):.0f} HU) in which the model finds no nodule: outside "
            f"the lung, or in a mass wider than {LARGEST_MM:g} mm. Correct the point, or draw the mask yourself",
        )
    return UnusableError(
        NO_NODULE,
        f"the model finds no nodule at its point ({np.median(around[12:20, 12:20]):.0f} HU). "
        "Correct the point, or draw the mask yourself",
    )


def outline(networks: Sequence[UNet], site: Site) -> Mask:
    """The nodule at a site, or an UnusableError with the reason why there is none."""
    point_mm = site.scan.in_frame(site.scan.points(site.centre))
    field, peaks = Field(point_mm, fields.FIRST_WIDTH_MM), []
    for _ in range(MOST_FITS):
        found = _look(networks, site, field, point_mm, 1) or _look(networks, site, field, point_mm, LAST_LOOKS)
        if found is None:
            raise _nothing(site, point_mm)
        peaks.append(found.peak)
        before, field = field, _fitted(found, site)
        if field.width_mm < 1.15 * before.width_mm or field.width_mm > 2.5 * LARGEST_MM:
            break
    found = _look(networks, site, field, point_mm, LAST_LOOKS)
    if found is None or found.peak < SURE or (peaks[0] < SURE and found.gap_mm > TOUCHING_MM):
        raise _nothing(site, point_mm)
    if max(masks.diameter_mm(found.mask, site.scan.pixel_mm), np.ptp(found.places_mm[:, 0])) > LARGEST_MM:
        raise UnusableError(
            TOO_LARGE,
            f"it seems wider than {LARGEST_MM:g} mm, which is beyond the model's range. Draw its mask yourself",
        )
    return found.mask
