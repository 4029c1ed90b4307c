"""pyradiomics' wavelet and LoG images of the box around a region."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pywt
import SimpleITK as sitk

from nodulelab.features.settings import LOG_REACH, WAVELET_REACH_PX, Radiomics
from nodulelab.imaging.scans import Box
from nodulelab.methods.settings import plain


def as_image(array: np.ndarray, spacing_mm: np.ndarray) -> sitk.Image:
    image = sitk.GetImageFromArray(array)
    image.SetSpacing(spacing_mm[::-1].tolist())
    return image


def column_prefix(image_type: str) -> str:
    """pyradiomics' `wavelet-LLH` becomes `wavelet_llh_`, and `log-sigma-2-mm-3D` becomes `log_sigma_2_mm_`."""
    return "" if image_type == "original" else image_type.replace("mm-3D", "mm").replace("-", "_").lower() + "_"


def _with_margin(image: np.ndarray, box: Box, margins: np.ndarray) -> np.ndarray:
    """Where the image ends, its last voxels are continued."""
    starts, stops = np.subtract([part.start for part in box], margins), np.add([part.stop for part in box], margins)
    there = image[tuple(map(slice, np.maximum(starts, 0), stops))]
    lacking = np.maximum([-starts, stops - image.shape], 0)
    return np.pad(there, lacking.T, "edge") if lacking.any() else there


def _wavelet_bands(image: np.ndarray, box: Box) -> Iterator[tuple[str, np.ndarray]]:
    """In pyradiomics' order, which has the band that is smooth along every axis last."""
    around = _with_margin(image, box, np.full(image.ndim, WAVELET_REACH_PX))
    even = np.pad(around, [(0, length % 2) for length in around.shape], "wrap")
    (bands,) = pywt.swtn(even, "coif1", level=1, axes=range(image.ndim)[::-1])
    inner = tuple(slice(WAVELET_REACH_PX, length - WAVELET_REACH_PX) for length in around.shape)
    smooth, *others = bands
    for name in (*others, smooth):
        yield f"wavelet-{name.replace('a', 'L').replace('d', 'H')}", bands[name][inner]


@lru_cache(1024)
def _gaussians(length: int, margin: int, spacing_mm: float, sigma_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """ITK's recursive Gaussian and its second derivative, as matrices from a line to its part within the margins."""
    impulses = as_image(np.eye(length), np.full(2, spacing_mm))
    smoothing, bending = (
        sitk.GetArrayFromImage(sitk.RecursiveGaussian(impulses, sigma_mm, True, order))[:, margin:-margin].astype(float)
        for order in (sitk.RecursiveGaussianImageFilter.ZeroOrder, sitk.RecursiveGaussianImageFilter.SecondOrder)
    )
    return smoothing, bending / spacing_mm**2


def _laplacian_of_gaussian(image: np.ndarray, box: Box, spacing_mm: np.ndarray, sigma_mm: float) -> np.ndarray:
    """ITK's filter, which pyradiomics calls, computed only inside the box."""
    margins = np.ceil(LOG_REACH * sigma_mm / spacing_mm).astype(int)
    around = _with_margin(image, box, margins)
    # A constant adds nothing but rounding errors, which would give an even image a texture.
    smooth = laplacian = np.subtract(around, around[tuple(margins)], dtype=float)
    for axis, length in enumerate(around.shape):
        # Each pass filters the first axis, and makes it the last.
        smoothing, bending = _gaussians(length, margins[axis], spacing_mm[axis], sigma_mm)
        lines = smooth.reshape(length, -1).T
        earlier = laplacian.reshape(length, -1).T @ smoothing if axis else 0
        smooth, laplacian = lines @ smoothing, lines @ bending + earlier
    return laplacian.reshape(image[box].shape).astype(np.float32)


def filtered(
    image: np.ndarray, box: Box, spacing_mm: np.ndarray, settings: Radiomics
) -> Iterator[tuple[str, np.ndarray]]:
    """Each filtered image's prefix, and its values in the box. A filter gets as much around the box as it reaches."""
    for name, band in _wavelet_bands(image, box) if "wavelet" in settings.filters else ():
        yield column_prefix(name), band
    for sigma in plain(settings.log_sigmas_mm) if "log" in settings.filters else ():
        name = f"log-sigma-{str(sigma).replace('.', '-')}-mm-3D"
        yield column_prefix(name), _laplacian_of_gaussian(image, box, spacing_mm, sigma)
