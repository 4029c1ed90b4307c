"""HOG and LBP pictures, which networks take as further channels."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from skimage.draw import line
from skimage.feature import local_binary_pattern
from skimage.feature._hoghistogram import hog_histograms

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


def hog_maps(grey: np.ndarray, *, cell_px: int, orientations: int) -> np.ndarray:
    """The picture of `skimage.feature.hog(grey / 255, visualize=True)`, whose scale is thus fixed.

    That function spends most of its time drawing the same lines again; here they are drawn once.
    """
    count, size, _ = grey.shape
    cells = size // cell_px
    histograms = np.zeros((count, cells, cells, orientations))
    by_row, by_column = np.zeros((2, size, size))
    for image, histogram in zip(grey, histograms, strict=True):
        scaled = image / 255
        by_row[1:-1], by_column[:, 1:-1] = scaled[2:] - scaled[:-2], scaled[:, 2:] - scaled[:, :-2]
        hog_histograms(by_column, by_row, cell_px, cell_px, size, size, cells, cells, orientations, histogram)
    drawn = np.tensordot(histograms.astype(np.float32), _strokes(cell_px, orientations, cell_px).astype(np.float32), 1)
    maps = np.zeros(grey.shape, np.float32)
    side = cells * cell_px
    maps[:, :side, :side] = drawn.transpose(0, 1, 3, 2, 4).reshape(count, side, side)
    return maps


def lbp_maps(grey: np.ndarray, *, points: int) -> np.ndarray:
    """Plain codes at radius 1, scaled to 0..1."""
    maps = np.empty(grey.shape, np.float32)
    for image, codes in zip(grey, maps, strict=True):
        codes[:] = local_binary_pattern(image, points, 1) / (2**points - 1)
    return maps


CHANNELS: dict[str, Callable[..., np.ndarray]] = {"hog": hog_maps, "lbp": lbp_maps}


def channel_maps(crops: Crops, settings: Mapping[str, Any], copy: str = ORIGINAL) -> np.ndarray:
    """Maps shaped like the crops. They come from the turned or mirrored image, since codes change with it."""
    picture = crops.copy(copy).picture(settings["window_hu"], settings["region"])
    grey = np.rint(picture * 255).astype(np.uint8).reshape(-1, *picture.shape[2:])
    arguments = {key: value for key, value in settings.items() if key not in ("kind", "crop", "window_hu", "region")}
    return CHANNELS[settings["kind"]](grey, **arguments).reshape(picture.shape)
