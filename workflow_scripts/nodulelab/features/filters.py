"""pyradiomics' wavelet and LoG images of the box around a region."""

from collections.abc import Iterator
from functools import lru_cache
from math import prod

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


def _wavelet_bands(image: np.ndarray, box: Box) -> Iterator[tuple[str, np.ndarray]]:
    """In pyradiomics' order, which has the band that is smooth along every axis last."""
    reach, inner = WAVELET_REACH_PX, tuple(slice(WAVELET_REACH_PX, WAVELET_REACH_PX + n) for n in image[box].shape)
    # The transform takes only even lengths.
    lines = [np.arange(part.start - reach, part.stop + reach + (part.stop - part.start) % 2) for part in box]
    for axis, line in enumerate(lines):
        image = image.take(line, axis, mode="clip")
    (bands,) = pywt.swtn(image, "coif1", level=1, axes=range(image.ndim)[::-1])
    smooth, *others = bands
    for name in (*others, smooth):
        yield f"wavelet-{name.replace('a', 'L').replace('d', 'H')}", bands[name][inner]


@lru_cache(1024)
def _gaussians(length: int, spacing_mm: float, sigma_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """ITK's recursive Gaussian and its second derivative, as the matrices that do the same to a line."""
    # ITK continues a line's ends, but takes none shorter than four.
    impulses = as_image(np.pad(np.eye(length), ((0, 0), (2, 2)), "edge"), np.full(2, spacing_mm))
    smoothing, bending = (
        sitk.GetArrayFromImage(sitk.RecursiveGaussian(impulses, sigma_mm, True, order)).T[2:-2].astype(float, "C")
        for order in (sitk.RecursiveGaussianImageFilter.ZeroOrder, sitk.RecursiveGaussianImageFilter.SecondOrder)
    )
    return smoothing, bending / spacing_mm**2


def _laplacian_of_gaussian(image: np.ndarray, box: Box, spacing_mm: np.ndarray, sigma_mm: float) -> np.ndarray:
    """ITK's filter, which pyradiomics calls, computed only inside the box."""
    margins = np.ceil(LOG_REACH * sigma_mm / spacing_mm).astype(int).tolist()
    reached = [slice(max(part.start - far, 0), part.stop + far) for part, far in zip(box, margins, strict=True)]
    around = image[tuple(reached)]
    # A constant adds nothing but rounding errors, which would give an even image a texture.
    smooth = laplacian = np.subtract(around, image[box].flat[0], dtype=float).ravel()
    for axis, length in enumerate(around.shape):
        kept = slice(box[axis].start - reached[axis].start, box[axis].stop - reached[axis].start)
        smoothing, bending = (each[kept] for each in _gaussians(length, spacing_mm[axis], sigma_mm))
        # The axes before this one are already filtered, and cut down to the box.
        lines = (prod(image[box].shape[:axis]), length, -1)
        smooth = smooth.reshape(lines)
        earlier = _times(smoothing, laplacian.reshape(lines)) if axis else 0
        smooth, laplacian = _times(smoothing, smooth), _times(bending, smooth) + earlier
    return laplacian.reshape(image[box].shape).astype(np.float32)


def _times(matrix: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """Along the middle of three axes. One product of matrices is quicker than many with a vector."""
    return matrix @ lines if lines.shape[2] > 1 else lines[..., 0] @ matrix.T


def filtered(
    image: np.ndarray, box: Box, spacing_mm: np.ndarray, settings: Radiomics
) -> Iterator[tuple[str, np.ndarray]]:
    """Each filtered image's prefix, and its values in the box.

    A filter gets as much around the box as it reaches. Where the image ends, its last voxels are continued.
    """
    for name, band in _wavelet_bands(image, box) if "wavelet" in settings.filters else ():
        yield column_prefix(name), band
    for sigma in plain(settings.log_sigmas_mm) if "log" in settings.filters else ():
        name = f"log-sigma-{str(sigma).replace('.', '-')}-mm-3D"
        yield column_prefix(name), _laplacian_of_gaussian(image, box, spacing_mm, sigma)
