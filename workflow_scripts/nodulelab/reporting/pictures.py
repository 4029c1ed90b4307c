"""Small pictures of nodules with their outlines."""

import io

import numpy as np
import pandas as pd
from PIL import Image
from scipy.ndimage import binary_erosion

from nodulelab.imaging.crops import Crops
from nodulelab.imaging.cutting import cut_all
from nodulelab.imaging.settings import Crop
from nodulelab.reporting.pages import data_uri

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


def pictures(captions: pd.Series, locations: pd.DataFrame) -> list[dict[str, str]]:
    """Axial pictures. `captions` is indexed by nodule id. A cohort without images has none."""
    if captions.empty or (locations["source"] == "").all():
        return []
    crops = cut_all(
        locations.set_index("nodule_id", drop=False).loc[captions.index], Crop(size_px=SIZE_PX, spacing_mm=SPACING_MM)
    )
    return [
        {"nodule_id": str(nodule_id), "caption": caption, "uri": encoded(side_by_side(crops[row : row + 1]), "png")}
        for row, (nodule_id, caption) in enumerate(captions.items())
    ]
