"""Stores fitted classifiers with skops, which runs no code from the file."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import skops.io

# All that the catalogue's classifiers hold beyond what skops trusts by itself.
TRUSTED = ["numpy.dtype", "sklearn.tree._tree.Tree", "nodulelab.classifiers.ensemble.Ensemble"]


def save_fits(path: str | Path, fits: dict[str, Any]) -> None:
    skops.io.dump(fits, path, compression=zipfile.ZIP_DEFLATED, compresslevel=1)


def load_fits(path: str | Path, also_trusted: Sequence[str] = ()) -> dict[str, Any]:
    """By fold, such as `r0f2`: its `pipeline` and the `columns` that it takes."""
    return skops.io.load(path, trusted=[*TRUSTED, *also_trusted])
