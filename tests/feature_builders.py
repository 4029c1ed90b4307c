"""Nodules with a texture, and what pyradiomics itself makes of them."""

import re

import numpy as np
from radiomics.featureextractor import RadiomicsFeatureExtractor
from scipy.ndimage import gaussian_filter

from builders import itk, save, table_cohort
from nodulelab.features.measuring import feature_table
from nodulelab.features.settings import feature_set
from nodulelab.imaging.cutting import cut_all

MM = (1.0, 1.0, 1.0)
CUBE = {"view": "volume", "size_px": 24, "spacing_mm": 1}


def smooth(seed, shape=(24, 24)):
    field = gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.2)
    return np.rint((field - field.min()) / np.ptp(field) * 319).astype(np.int16)


def ball(shape, radius, centre=None):
    """With three radii, an ellipsoid."""
    offsets = np.moveaxis(np.indices(shape), 0, -1) - (np.array(shape) // 2 if centre is None else centre)
    return np.linalg.norm(offsets / radius, axis=-1) <= 1


def nodule(shape, radius, centre=None):
    mask = ball(shape, radius, centre)
    return (smooth(0, shape) + np.where(mask, -150, -700)).astype(np.int16), mask.astype(np.uint8)


def located(folder, image, mask, spacing=MM, suffix="nrrd"):
    """The locations of a cohort of one nodule, from arrays or SimpleITK's images."""
    for name, each in (("image", image), ("mask", mask)):
        save(itk(each, spacing) if isinstance(each, np.ndarray) else each, folder / f"{name}.{suffix}")
    return table_cohort(folder, [{"nodule_id": "n", "image": f"image.{suffix}", "mask": f"mask.{suffix}"}]).locations


def measured(locations, copy="original", **given):
    settings = feature_set({"kind": "radiomics", "crop": CUBE} | given)
    return feature_table(cut_all(locations, settings.crop), locations, settings, copy).drop(columns="nodule_id")


def letters(name):
    return re.sub(r"^(original|radiomics)|-0(?=-mm)|(?<=mm)-3D|(?<=shape)2D|[-_]", "", name).lower()


def comparable(table):
    """Its first row, under names that ignore how they are punctuated."""
    return {letters(name): value for name, value in table.iloc[0].items()}


def extracted(parameters, image, mask):
    extractor = RadiomicsFeatureExtractor(parameters) if parameters else RadiomicsFeatureExtractor()
    values = extractor.execute(*(str(each) if hasattr(each, "suffix") else each for each in (image, mask)))
    return {letters(key): float(np.real(value)) for key, value in values.items() if not key.startswith("diagnostics")}
