"""Stores fitted classifiers with skops, which runs no code from the file."""

import sys
import zipfile
from pathlib import Path
from typing import Any

# skops imports all of scikit-learn, which would import PyTorch for an adapter that nothing here uses.
sys.modules.setdefault("sklearn.externals.array_api_compat.torch", None)  # type: ignore[arg-type]

import skops.io  # noqa: E402

# All that the catalogue's classifiers hold beyond what skops trusts by itself.
TRUSTED = ["numpy.dtype", "sklearn.tree._tree.Tree"]


def save_fits(path: str | Path, fits: dict[str, Any]) -> None:
    skops.io.dump(fits, path, compression=zipfile.ZIP_DEFLATED, compresslevel=1)


def load_fits(path: str | Path) -> dict[str, Any]:
    """By fold, such as `r0f2`: its `pipeline` and the `columns` that it takes."""
    return skops.io.load(path, trusted=TRUSTED)
