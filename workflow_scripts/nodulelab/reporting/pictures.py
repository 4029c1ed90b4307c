"""Small pictures of nodules with their outlines."""

import io

import numpy as np
import pandas as pd
from PIL import Image
from scipy.ndimage import binary_erosion

from nodulelab.imaging.cutting import cut_all
from nodulelab.imaging.settings import Crop
from nodulelab.reporting.pages import data_uri

SIZE_PX, SPACING_MM = 160, 0.3
OUTLINE = (255, 190, 0)


def pictures(captions: pd.Series, locations: pd.DataFrame) -> list[dict[str, str]]:
    """`captions` is indexed by nodule id. A cohort without images has no pictures."""
    if captions.empty or (locations["source"] == "").all():
        return []
    crops = cut_all(
        locations.set_index("nodule_id", drop=False).loc[captions.index], Crop(size_px=SIZE_PX, spacing_mm=SPACING_MM)
    )
    ticks = np.zeros((SIZE_PX, SIZE_PX), bool)
    ticks[SIZE_PX // 2, :12] = ticks[SIZE_PX // 2, -12:] = True
    found = []
    for (nodule_id, caption), grey, inside in zip(
        captions.items(), crops.picture((-1000, 400))[:, 0], crops.regions("half")[:, 0], strict=True
    ):
        colour = np.repeat(np.rint(grey * 255).astype(np.uint8)[..., None], 3, axis=2)
        colour[ticks | ticks.T if inside.all() else inside & ~binary_erosion(inside)] = OUTLINE
        file = io.BytesIO()
        Image.fromarray(colour).save(file, "png")
        found.append({"nodule_id": str(nodule_id), "caption": caption, "uri": data_uri(file.getvalue(), "image/png")})
    return found
