"""pyradiomics' wavelet and LoG images of the box around a region."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import SimpleITK as sitk
from radiomics import imageoperations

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


def filtered(
    image: np.ndarray, box: Box, spacing_mm: np.ndarray, settings: Radiomics
) -> Iterator[tuple[str, np.ndarray]]:
    """Each filtered image's prefix, and its values in the box. A filter gets as much around the box as it reaches."""
    passes: list[tuple[Callable[..., Any], np.ndarray, dict[str, Any]]] = []
    if "wavelet" in settings.filters:
        passes.append((imageoperations.getWaveletImage, np.full(image.ndim, WAVELET_REACH_PX), {}))
    for sigma in plain(settings.log_sigmas_mm) if "log" in settings.filters else ():
        reach = np.ceil(LOG_REACH * sigma / spacing_mm).astype(int)
        passes.append((imageoperations.getLoGImage, reach, {"sigma": [sigma]}))
    for function, margins, arguments in passes:
        lines = [
            np.arange(part.start - margin, part.stop + margin).clip(0, length - 1)
            for part, margin, length in zip(box, margins, image.shape, strict=True)
        ]
        inner = tuple(slice(margin, -margin) for margin in margins)
        for result, name, _ in function(as_image(image[np.ix_(*lines)], spacing_mm), None, **arguments):
            yield column_prefix(name), sitk.GetArrayFromImage(result)[inner]
