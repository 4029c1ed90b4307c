"""Opens an image file that is not DICOM, with the library that its format needs."""

from pathlib import Path

from nodulelab.guards.errors import UnusableError
from nodulelab.imaging.scans import Scan
from nodulelab.imaging.volume_files import NIFTI_SUFFIXES, files_of


def open_layers(path: Path) -> tuple[list[Scan], dict[str, str]]:
    """Each of the file's 3D images, and any fields of its own."""
    files = files_of(path)
    for file in files:
        if not file.is_file():
            raise UnusableError("missing file", f"{file} does not exist")
    # Each library is slow to import, and a cohort seldom needs both.
    if path.name.lower().endswith(NIFTI_SUFFIXES):
        from nodulelab.imaging.nifti import open_nifti

        return [open_nifti(files[0], files[-1])], {}
    from nodulelab.imaging import itk_images

    return itk_images.open_layers(path)


def open_volume(path: Path) -> Scan:
    layers, _ = open_layers(path)
    if len(layers) > 1:
        raise UnusableError("unreadable scan", f"{path} is not a 3D grey-level image: it has {len(layers)} layers")
    return layers[0]
