import importlib
from pathlib import Path

import skops.io

from nodulelab.classifiers.settings import Classifier


def _is_class_of_scikit_learn(name: str) -> bool:
    module, _, attribute = name.rpartition(".")
    if not module.startswith("sklearn.") or module.startswith(("sklearn.externals", "sklearn.datasets")):
        return False
    found = getattr(importlib.import_module(module), attribute, None)
    return isinstance(found, type) and found.__module__ == module


def also_trusted(path: Path, settings: Classifier | None) -> list[str]:
    """Whoever loads a user's classifier has trusted its code. One of scikit-learn's may hold that library's classes."""
    if settings is None or not settings.needs_trial:
        return []
    unknown = skops.io.get_untrusted_types(file=path)
    if settings.runs_users_code:
        settings.implementation()
        return unknown
    return list(filter(_is_class_of_scikit_learn, unknown))
