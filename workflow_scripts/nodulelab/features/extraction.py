"""Runs pyradiomics' extractor with a user's parameter file, on as much of the scan as its values depend on."""

import json
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pywt
import radiomics
import SimpleITK as sitk
import yaml
from pykwalify.errors import PyKwalifyException
from radiomics.featureextractor import RadiomicsFeatureExtractor

from nodulelab.features.filters import as_image, column_prefix
from nodulelab.features.parameters import SECTIONS, name_of
from nodulelab.features.radiomic import measured_region, quietly, snake_case
from nodulelab.features.settings import Radiomics
from nodulelab.features.stored_grid import StoredGrid
from nodulelab.guards.errors import InputError, stop_on
from nodulelab.imaging.crops import Crops
from nodulelab.imaging.cutting import Site, votes_in, voxel_mm
from nodulelab.imaging.masks import region
from nodulelab.imaging.scans import Mask
from nodulelab.methods.settings import unknown_key

# These say how to read a mask's file, which the cohort has settled.
OF_THE_MASK_FILE = ("label", "label_channel", "correctMask", "geometryTolerance")
# The other image types scale by the whole image's largest value, or round by the position in it.
LOCAL_TYPES = {"Original", "Wavelet", "LoG", "Gradient"}
# B-splines and the recursive Gaussian reach without end, but from here on by less than a rounding error.
SPLINE_REACH_PX, LOG_REACH = 32, 16


def _checked(parameters: dict[str, Any]) -> dict[str, Any]:
    """The sections, as the extractor is to get them."""
    schema = yaml.safe_load(Path(radiomics.getParameterValidationFiles()[0]).read_text())
    known = list(schema["mapping"]["setting"]["mapping"])

    def settings(given: Any, where: str) -> Any:
        if not isinstance(given or {}, dict):
            raise ValueError(f"{where} should be keys with values, not {given!r}")
        given = given or {}
        unknown = [unknown_key(key, value, known) for key, value in given.items() if key not in known]
        stop_on([f"{name_of(parameters)}: {where}: {problem}" for problem in unknown])
        for key, lengths in (("resegmentRange", (1, 2)), ("resampledPixelSpacing", (2, 3))):
            if isinstance(given.get(key), list) and len(given[key]) not in lengths:
                raise ValueError(f"{where}: {key} takes {lengths[0]} or {lengths[1]} numbers, not {given[key]}")
        return {key: value for key, value in given.items() if key not in OF_THE_MASK_FILE}

    sections = {key: parameters[key] for key in SECTIONS if parameters.get(key)}
    types = {name: settings(own, f"imageType.{name}") for name, own in sections.get("imageType", {}).items()}
    return sections | {"imageType": types, "setting": settings(sections.get("setting"), "setting")}


class Extractor:
    """A parameter file's extractor for images of two or three dimensions, and the columns that it gives."""

    def __init__(self, parameters: dict[str, Any], dimensions: int) -> None:
        self.dimensions = dimensions
        self._extractor = RadiomicsFeatureExtractor(_checked(parameters))
        self._settings, self._types = self._extractor.settings, self._extractor.enabledImagetypes
        self._extractor.addProvenance(False)
        if spacing := self._settings["resampledPixelSpacing"]:
            self._settings["resampledPixelSpacing"] = [*spacing, 0][:dimensions]
        if dimensions == 2:
            self._flatten()
        self.columns = self._columns()

    def _flatten(self) -> None:
        # On a true 2D image, force2D would keep only one direction.
        for each in (self._settings, *self._types.values()):
            each["force2D"] = False
        self._settings["minimumROIDimensions"] = min(self._settings["minimumROIDimensions"], 2)
        classes = self._extractor.enabledFeatures
        if "shape" in classes and "shape2D" not in classes:
            flat = radiomics.getFeatureClasses()["shape2D"].getFeatureNames()
            classes["shape2D"] = [name for name in classes["shape"] or () if name in flat]

    def _setting(self, image_type: str, key: str, default: Any) -> Any:
        return (self._settings | self._types[image_type]).get(key) or default if image_type in self._types else default

    def _like(self, **settings: Any) -> RadiomicsFeatureExtractor:
        other = RadiomicsFeatureExtractor(**self._settings | settings)
        other.enabledImagetypes, other.enabledFeatures = self._types, dict(self._extractor.enabledFeatures)
        return other

    def _columns(self) -> dict[str, str]:
        """From a made-up image, since pyradiomics leaves out whatever it cannot compute for a real one."""
        shape, spacing = [8] * self.dimensions, np.full(self.dimensions, max(self._setting("LoG", "sigma", [1])), float)
        inside = np.pad(np.ones([4] * self.dimensions, np.uint8), 2)
        if self._settings["force2D"]:
            np.moveaxis(inside, self._settings["force2Ddimension"], 0)[3:] = 0
        without = ("normalize", "resampledPixelSpacing", "preCrop", "resegmentRange", "minimumROISize")
        plain = self._like(**dict.fromkeys(without), minimumROIDimensions=1)
        keys = list(plain.execute(as_image(np.ones(shape), spacing), as_image(inside, spacing)))
        found = [key.split("_") for key in keys]
        if self._extractor.enabledFeatures.keys() - {"shape", "shape2D"}:
            made = [image_type.replace("-", "").lower() for image_type, _, _ in found]
            for name in self._types:
                if not any(each.startswith("logsigma" if name == "LoG" else name.lower()) for each in made):
                    advice = "Give it a list 'sigma'" if name == "LoG" else "pyradiomics cannot compute it here"
                    raise ValueError(f"imageType.{name} gives no image. {advice}")
        flat_shape = "shape" if self.dimensions == 2 else "shape_2d"
        return {
            key: f"{column_prefix(image_type)}{name.replace('shape2D', flat_shape)}_{snake_case(feature)}"
            for key, (image_type, name, feature) in zip(keys, found, strict=True)
        }

    def box(self, grid: StoredGrid, rim_mm: float) -> tuple[np.ndarray, np.ndarray]:
        """Start and stop of the part of a scan that gives its masks the same values as all of it."""
        settings, shape, spacing = self._settings, grid.scan.shape, voxel_mm(grid.scan)
        resampled = settings["resampledPixelSpacing"] and settings["interpolator"] is not None
        if settings["normalize"] or not (resampled or settings["preCrop"] or self._types.keys() <= LOCAL_TYPES):
            return np.zeros(3, int), shape
        if resampled:
            pixel_mm = np.maximum(spacing, max(settings["resampledPixelSpacing"]))
            reach = (settings["padDistance"] + 2) * pixel_mm / spacing + SPLINE_REACH_PX
        else:
            levels = self._setting("Wavelet", "start_level", 0) + self._setting("Wavelet", "level", 1)
            taps = levels * pywt.Wavelet(self._setting("Wavelet", "wavelet", "coif1")).dec_len
            log_reach = LOG_REACH * max(self._setting("LoG", "sigma", [0])) / spacing
            reach = np.maximum(log_reach, max(taps, settings["padDistance"]))
        margin = np.ceil(reach + rim_mm / spacing).astype(int)
        start = np.min([mask.start for mask in grid.masks], 0) - margin
        stop = np.max([mask.start + mask.votes.shape for mask in grid.masks], 0) + margin
        if resampled:
            # The new grid is laid out from the file's first voxel, and ties on it are decided by the last digit.
            start, stop = np.where(grid.flipped, start, 0), np.where(grid.flipped, shape, stop)
        elif "Wavelet" in self._types:
            # At one end of the scan, the wavelet wraps round to the other.
            wraps = (start < 0) | (stop > shape)
            start, stop = np.where(wraps, 0, start), np.where(wraps, shape, stop)
        return start.clip(0, shape - 1), stop.clip(1, shape)

    def _safe_for_splines(self, image: sitk.Image, mask: sitk.Image) -> sitk.Image:
        """Between only two slices, ITK's B-spline reads past the end of its memory, and no two runs agree.

        The two slices twice over have the spline that it means to compute.
        """
        wanted_mm = self._settings["resampledPixelSpacing"]
        if not wanted_mm or self._settings["interpolator"] not in ("sitkBSpline", sitk.sitkBSpline):
            return image
        inside = sitk.GetArrayViewFromImage(mask).T
        further = [
            2 if length == 2 and new and not np.isclose(new, old) and all(map(np.any, inside.swapaxes(0, axis))) else 0
            for axis, (length, old, new) in enumerate(zip(inside.shape, image.GetSpacing(), wanted_mm, strict=True))
        ]
        return sitk.WrapPad(image, [0] * self.dimensions, further) if any(further) else image

    def row(self, image: sitk.Image, mask: sitk.Image, nodule_id: str) -> dict[str, float]:
        """All is missing for a region that pyradiomics refuses, such as one below `minimumROISize`."""
        extractor = self._like()
        if self.dimensions == 3 and self._settings["force2D"]:
            by_plane = np.moveaxis(sitk.GetArrayViewFromImage(mask), self._settings["force2Ddimension"], 0)
            if by_plane.any((1, 2)).sum() > 1:
                # For want of a 2D shape, pyradiomics would give up all the other features too.
                extractor.enableFeatureClassByName("shape2D", False)
        try:
            values = extractor.execute(self._safe_for_splines(image, mask), mask)
        except (ValueError, IndexError) as error:
            print(f"Nodule {nodule_id} has no values: {error}", file=sys.stderr)
            values = {}
        return {column: float(np.real(values.get(key, np.nan))) for key, column in self.columns.items()}


@cache
def _extractor(text: str, dimensions: int) -> Extractor:
    parameters = json.loads(text)
    try:
        return Extractor(parameters, dimensions)
    except (PyKwalifyException, ValueError, TypeError) as error:
        cause = " ".join(str(getattr(error, "msg", error)).split()).rstrip(".")
        raise InputError(f"{name_of(parameters)}: {cause}.") from error


def from_scan(site: Site, masks: Sequence[Mask], settings: Radiomics, copy: str) -> pd.DataFrame:
    """A row for each of a nodule's masks."""
    grid = StoredGrid(site, [Mask(mask.start, region(mask.votes, settings.region)) for mask in masks])
    with quietly():
        extractor = _extractor(json.dumps(settings.parameters), 2 if site.flat else 3)
        start, stop = extractor.box(grid, settings.rim_mm)
        image, rows = grid.image(grid.read(start, stop), start, copy), []
        for mask in grid.masks:
            inside = measured_region(votes_in(mask, start, stop) > 0, voxel_mm(grid.scan), settings.rim_mm)
            rows.append(extractor.row(image, grid.image(inside.astype(np.uint8), start, copy), site.nodule_id))
    return pd.DataFrame(rows)


def from_crops(crops: Crops, settings: Radiomics) -> pd.DataFrame:
    """Takes each crop for a scan of its own, as in the trial before a run."""
    planes, rows = slice(None) if crops.image.shape[1] > 1 else 0, []
    with quietly():
        for index in range(len(crops)):
            image, inside = crops.image[index, planes], crops[index : index + 1].regions(settings.region)[0, planes]
            spacing = crops.spacing_mm[index, -image.ndim :]
            mask = as_image(measured_region(inside, spacing, settings.rim_mm).astype(np.uint8), spacing)
            extractor = _extractor(json.dumps(settings.parameters), image.ndim)
            rows.append(extractor.row(as_image(image, spacing), mask, crops.nodule_id[index]))
    return pd.DataFrame(rows)
