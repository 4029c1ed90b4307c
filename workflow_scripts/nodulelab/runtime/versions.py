"""The versions of the libraries that shape results."""

from importlib.metadata import version

from nodulelab import __version__

LIBRARIES = ("torch", "scikit-learn", "scikit-image", "pyradiomics", "SimpleITK", "pydicom", "numpy", "pandas", "skops")


def versions() -> dict[str, str]:
    return {"nodulelab": __version__} | {name: version(name) for name in LIBRARIES}
