"""Stores fitted classifiers with skops, which runs no code from the file."""

import importlib
import sys
import warnings
import zipfile
from pathlib import Path
from typing import Any

from sklearn.exceptions import InconsistentVersionWarning

from nodulelab.classifiers.learner import Learner
from nodulelab.classifiers.migration import migrated
from nodulelab.classifiers.settings import Classifier

# All that our own classifiers hold beyond what skops trusts by itself.
TRUSTED = ["numpy.dtype", "sklearn.tree._tree.Tree", "nodulelab.classifiers.ensemble.Ensemble"]
TORCH_ADAPTER = "sklearn.externals.array_api_compat.torch"


def _import_skops() -> Any:
    """skops imports all of scikit-learn, whose adapter for PyTorch would add seconds to each job and prediction."""
    hidden = TORCH_ADAPTER not in sys.modules
    if hidden:
        sys.modules[TORCH_ADAPTER] = None  # type: ignore[assignment]
    try:
        return importlib.import_module("skops.io")
    finally:
        if hidden:
            del sys.modules[TORCH_ADAPTER]


skops = _import_skops()


def save_learners(path: Path, learners: dict[str, Learner]) -> None:
    states = {name: learner.state() for name, learner in learners.items()}
    skops.dump(states, path, compression=zipfile.ZIP_DEFLATED, compresslevel=1)


def _is_class_of_scikit_learn(name: str) -> bool:
    module, _, attribute = name.rpartition(".")
    if not module.startswith("sklearn.") or module.startswith(("sklearn.externals", "sklearn.datasets")):
        return False
    found = getattr(importlib.import_module(module), attribute, None)
    return isinstance(found, type) and found.__module__ == module


def _also_trusted(path: Path, settings: Classifier | None) -> list[str]:
    """Whoever loads a user's classifier has trusted its code. One of scikit-learn's may hold that library's classes."""
    if settings is None or not settings.needs_trial:
        return []
    unknown = skops.get_untrusted_types(file=path)
    if not settings.runs_users_code:
        return list(filter(_is_class_of_scikit_learn, unknown))
    settings.implementation()
    return unknown


def load_learners(path: Path, settings: Classifier | None = None) -> dict[str, Learner]:
    """By fit, such as `r0f2`."""
    trusted = [*TRUSTED, *_also_trusted(path, settings)]
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        states = skops.loads(migrated(path.read_bytes()), trusted=trusted)
    return {name: Learner.from_state(state) for name, state in states.items()}
