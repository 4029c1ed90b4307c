"""The ready-made models' names and folders."""

from pathlib import Path
from typing import Literal, get_args

from nodulelab.guards.errors import InputError, suggestion
from nodulelab.imaging.settings import Crop
from nodulelab.runtime.locations import LIBRARY

Builtin = Literal["builtin:ratings", "builtin:candidates"]
NAMES: tuple[str, ...] = get_args(Builtin)
PREFIX = "builtin:"
FOLDER = LIBRARY / "builtin"
OUTLINES, PATIENTS = FOLDER / "outlines", FOLDER / "patients.npz"
# Both classifiers are one network, in a file of this name, that looks at this crop.
WEIGHTS = "network.safetensors"
CROP = Crop(size_px=96, spacing_mm=0.5)


def model_folder(name: str) -> Path:
    """That of a ready-made model, or else the path itself."""
    if not name.lower().startswith(PREFIX):
        return Path(name)
    if name.lower() not in NAMES:
        raise InputError(f"There is no model '{name}'. {suggestion(name, NAMES)}")
    return FOLDER / name.lower().removeprefix(PREFIX)


def weights_file(name: str) -> Path:
    return model_folder(name) / WEIGHTS


def score_column(name: str) -> str:
    """The column of the nodule table that holds a ready-made model's scores."""
    return name.replace(":", "_")
