"""The feature sets that are computed from crops."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from nodulelab.features.radiomic import radiomic
from nodulelab.features.texture import glcm, glrlm
from nodulelab.imaging.crops import ORIGINAL, Crops

FEATURE_SETS: dict[str, Callable[..., pd.DataFrame]] = {"glcm": glcm, "glrlm": glrlm, "radiomics": radiomic}


def feature_table(crops: Crops, settings: Mapping[str, Any], copy: str = ORIGINAL) -> pd.DataFrame:
    """`nodule_id`, then one column per feature, each starting with the kind's name."""
    ids = pd.DataFrame({"nodule_id": np.asarray(crops.nodule_id, str)})
    if not len(crops) or (settings["kind"] == "radiomics" and not crops.mask.any()):
        return ids
    arguments = {key: value for key, value in settings.items() if key not in ("kind", "crop")}
    return ids.join(FEATURE_SETS[settings["kind"]](crops.copy(copy), **arguments).add_prefix(f"{settings['kind']}_"))
