"""HOG and LBP pictures, which networks take as further channels."""

import numpy as np
from skimage.draw import line
from skimage.feature import local_binary_pattern

from nodulelab.features.settings import Channel, Hog, Lbp
from nodulelab.imaging.crops import ORIGINAL, Crops


def _strokes(cell_px: int, orientations: int, top: int) -> np.ndarray:
    """The line that scikit-image draws for each orientation, in a cell that starts at pixel `top`."""
    strokes = np.zeros((orientations, cell_px, cell_px))
    angles = np.pi * (np.arange(orientations) + 0.5) / orientations
    middle, radius = top + cell_px // 2, cell_px // 2 - 1
    for stroke, down, across in zip(strokes, radius * np.cos(angles), radius * np.sin(angles), strict=True):
        ends = (middle - down, middle + across, middle + down, middle - across)
        stroke[line(*(int(end) - top for end in ends))] = 1
    return strokes


def _histograms(image: np.ndarray, cell_of: np.ndarray, orientations: int) -> np.ndarray:
    """The gradient's magnitude, summed by cell and unsigned orientation. `cell_of` numbers each pixel's cell."""
    by_row, by_column = np.zeros((2, *image.shape))
    by_row[1:-1], by_column[:, 1:-1] = image[2:] - image[:-2], image[:, 2:] - image[:, :-2]
    by_row, by_column = (gradient[: len(cell_of), : len(cell_of)] for gradient in (by_row, by_column))
    degrees = np.rad2deg(np.arctan2(by_row, by_column)) % 180
    bins = cell_of * orientations + (degrees * orientations // 180).astype(int) % orientations
    return np.bincount(bins.ravel(), np.hypot(by_row, by_column).ravel(), (cell_of.max() + 1) * orientations)


def hog_maps(grey: np.ndarray, settings: Hog) -> np.ndarray:
    """The picture of `skimage.feature.hog(grey / 255, visualize=True)`, whose scale is thus fixed.

    That function spends most of its time drawing the same lines again; here they are drawn once.
    """
    count, cell_px, orientations = len(grey), settings.cell_px, settings.orientations
    cells = grey.shape[1] // cell_px
    cell_of = np.arange(cells**2).reshape(cells, cells).repeat(cell_px, 0).repeat(cell_px, 1)
    sums = [_histograms(image / 255, cell_of, orientations) for image in grey]
    histograms = np.reshape(sums, (count, cells, cells, orientations)) / cell_px**2
    drawn = np.tensordot(histograms.astype(np.float32), _strokes(cell_px, orientations, cell_px).astype(np.float32), 1)
    maps = np.zeros(grey.shape, np.float32)
    side = cells * cell_px
    maps[:, :side, :side] = drawn.transpose(0, 1, 3, 2, 4).reshape(count, side, side)
    return maps


def lbp_maps(grey: np.ndarray, settings: Lbp) -> np.ndarray:
    """Plain codes at radius 1, scaled to 0..1."""
    maps = np.empty(grey.shape, np.float32)
    for image, codes in zip(grey, maps, strict=True):
        codes[:] = local_binary_pattern(image, settings.points, 1) / (2**settings.points - 1)
    return maps


def channel_maps(crops: Crops, settings: Channel, copy: str = ORIGINAL) -> np.ndarray:
    """Maps shaped like the crops. They come from the turned or mirrored image, since codes change with it."""
    picture = crops.copy(copy).picture(settings.window_hu, settings.region)
    grey = np.rint(picture * 255).astype(np.uint8).reshape(-1, *picture.shape[2:])
    return settings.implementation()(grey, settings).reshape(picture.shape)


def maps_by_copy(crops: Crops, settings: Channel, copies: list[str]) -> dict[str, np.ndarray]:
    """With the nodules' ids, as the stage stores them."""
    return {"nodule_id": crops.nodule_id} | {copy: channel_maps(crops, settings, copy) for copy in copies}
