"""Calls a user's feature function on each nodule."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from nodulelab.features.settings import ImageFeatures, UsersFeatures
from nodulelab.guards.errors import InputError
from nodulelab.imaging.crops import Crops
from nodulelab.methods import code


def _is_number(value: Any) -> bool:
    return np.ndim(value) == 0 and np.asarray(value).dtype.kind in "biuf"


def _as_row(result: Any, reference: str) -> dict[str, float]:
    """A plain list of numbers gets numbered columns."""
    if isinstance(result, list | tuple) or (isinstance(result, np.ndarray) and result.ndim == 1):
        result = {f"{place:03d}": value for place, value in enumerate(result)}
    wrong = f"a {type(result).__name__}" + (f" of shape {result.shape}" if hasattr(result, "shape") else "")
    if isinstance(result, Mapping | pd.Series):
        odd = [name for name, value in result.items() if not _is_number(value)]
        if len(result) and not odd:
            return {str(name): float(value) for name, value in result.items()}
        wrong = f"something else under '{odd[0]}'" if odd else "nothing"
    raise InputError(
        f"{reference} ({code.whereabouts(reference)}) must return one number per feature, such as "
        f"{{'mean': 1.5}}, but returned {wrong}."
    )


def per_nodule(crops: Crops, settings: UsersFeatures) -> pd.DataFrame:
    """A feature that a nodule's result lacks is missing."""
    function, arguments = settings.implementation(), settings.arguments(beyond=ImageFeatures)
    planes = slice(None) if crops.image.shape[1] > 1 else 0
    rows = []
    for index in range(len(crops)):
        image = crops.image[index, planes].astype(np.float32)
        inside = crops[index : index + 1].regions(settings.region)[0, planes]
        spacing_mm = tuple(crops.spacing_mm[index, -image.ndim :].tolist())
        with code.blamed_on(settings.reference, loaded=True):
            result = function(image, inside, spacing_mm, **arguments)
        rows.append(_as_row(result, settings.reference))
    return pd.DataFrame(rows)
