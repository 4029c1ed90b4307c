"""What a competent researcher would write with the same libraries."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from radiomics.featureextractor import RadiomicsFeatureExtractor
from skimage.feature import hog, local_binary_pattern

GLCM = ["Contrast", "DifferenceAverage", "Id", "JointEnergy", "Correlation"]
GLRLM = [
    *("ShortRunEmphasis", "LongRunEmphasis", "GrayLevelNonUniformity", "RunLengthNonUniformity", "RunPercentage"),
    *(
        f"{run}{grey}GrayLevel{'' if run else 'Run'}Emphasis"
        for run in ("", "ShortRun", "LongRun")
        for grey in ("Low", "High")
    ),
]


def crop_series(folders: Sequence[Path], points_mm: Sequence[Sequence[float]], size_px: int) -> list[np.ndarray]:
    crops = []
    for folder in folders:
        reader = sitk.ImageSeriesReader()
        reader.SetFileNames(reader.GetGDCMSeriesFileNames(str(folder)))
        image = reader.Execute()
        array, half = sitk.GetArrayViewFromImage(image), size_px // 2
        for x, y, z in map(image.TransformPhysicalPointToIndex, points_mm):
            crops.append(array[z, y - half : y + half, x - half : x + half].copy())
    return crops


def texture(images: np.ndarray) -> list[dict[str, float]]:
    """Gives only the means over directions, which is less than the papers need."""
    extractor = RadiomicsFeatureExtractor(binWidth=1400 / 32, distances=[1, 2, 3, 4], additionalInfo=False)
    extractor.disableAllFeatures()
    extractor.enableFeaturesByName(glcm=GLCM, glrlm=GLRLM)
    # pyradiomics takes a mask of all ones for empty.
    mask = sitk.GetImageFromArray(np.pad(np.ones(images.shape[1:], np.uint8), 1))
    return [extractor.execute(sitk.GetImageFromArray(np.pad(image.clip(-1000, 399), 1)), mask) for image in images]


def maps(images: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    greys = np.rint((images.clip(-1000, 400) + 1000) / 1400 * 255).astype(np.uint8)
    return [
        (hog(grey / 255, 16, (8, 8), (1, 1), visualize=True)[1], local_binary_pattern(grey, 16, 1)) for grey in greys
    ]
