"""Lung-nodule classification studies, from CT scans to a report."""

from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"
__all__ = ["InputError", "StudyFiles", "predict", "results", "run", "segment"]

if TYPE_CHECKING:
    from nodulelab.launcher.interface import InputError, StudyFiles, predict, results, run, segment


def __getattr__(name: str) -> Any:
    # On demand, because every job imports this package, and none needs the launcher.
    if name not in __all__:
        raise AttributeError(f"module 'nodulelab' has no attribute '{name}'")
    from nodulelab.launcher import interface

    return getattr(interface, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
