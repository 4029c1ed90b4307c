"""Small pictures of nodules with their outlines."""

import io

import numpy as np
import pandas as pd
from PIL import Image
from scipy.ndimage import binary_erosion

from nodulelab.imaging.crops import Crops
from nodulelab.imaging.cutting import cut_all, per_nodule
from nodulelab.imaging.settings import Crop
from nodulelab.reporting.pages import data_uri
from nodulelab.storage.memo import Memo

SIZE_PX, SPACING_MM = 160, 0.3
WINDOW_HU = (-1000, 400)
OUTLINE = (255, 90, 0)
GAP_PX = 2


def _marked(grey: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """One plane in colour. Where all of it is inside, there is no mask, and ticks point to the centre."""
    colour, side = np.repeat(np.rint(grey * 255).astype(np.uint8)[..., None], 3, axis=2), len(grey)
    ticks = np.zeros(grey.shape, bool)
    ticks[side // 2, : side // 12] = ticks[side // 2, -(side // 12) :] = True
    colour[ticks | ticks.T if inside.all() else inside & ~binary_erosion(inside)] = OUTLINE
    return colour


def side_by_side(crop: Crops) -> np.ndarray:
    """The planes of one nodule in a row. Slices ascend towards the head, which belongs at the top."""
    axial, *upright = map(_marked, crop.picture(WINDOW_HU)[0], crop.regions("half")[0])
    gap = np.full((len(axial), GAP_PX, 3), 255, np.uint8)
    return np.hstack([axial, *(part for plane in upright for part in (gap, plane[::-1]))])


def encoded(colour: np.ndarray, kind: str, **options: int) -> str:
    file = io.BytesIO()
    Image.fromarray(colour).save(file, kind, **options)
    return data_uri(file.getvalue(), f"image/{kind}")


def _axial(locations: pd.DataFrame) -> list[str]:
    crops = cut_all(locations, Crop(size_px=SIZE_PX, spacing_mm=SPACING_MM))
    return [encoded(side_by_side(crops[row : row + 1]), "png") for row in range(len(crops))]


def pictures(captions: pd.Series, locations: pd.DataFrame, memo: Memo) -> list[dict[str, str]]:
    """Axial pictures. `captions` is indexed by nodule id. A cohort without images has none."""
    if captions.empty or (locations["source"] == "").all():
        return []
    uris = per_nodule(memo, "axial", locations.set_index("nodule_id", drop=False).loc[captions.index], _axial)
    return [
        {"nodule_id": str(nodule_id), "caption": caption, "uri": uri}
        for (nodule_id, caption), uri in zip(captions.items(), uris, strict=True)
    ]
