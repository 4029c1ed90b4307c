"""Opens a mask of any format, in a file or a folder, as a list of segments."""

from pathlib import Path

from nodulelab.guards.errors import UnusableError
from nodulelab.imaging.label_maps import label_map_segments, vote_map
from nodulelab.imaging.scans import Mask, Scan
from nodulelab.imaging.segments import Segment
from nodulelab.imaging.volume_files import files_of, is_volume
from nodulelab.storage.files import files_under


def _dicom_segments(files: list[str]) -> list[Segment] | None:
    """None if no file is a SEG or an RTSTRUCT."""
    # These are slow to import, and many cohorts have no DICOM.
    from nodulelab.imaging.dicom_files import is_dicom, is_whole, read_dataset
    from nodulelab.imaging.segmentations import seg_segments
    from nodulelab.imaging.structure_sets import structure_segments

    found, segments, segmentations = set(), [], []
    for file in files:
        try:
            if not is_dicom(file):
                continue
            header = read_dataset(file, only=["Modality", "SOPInstanceUID"])
            uid = header.get("SOPInstanceUID") or file
            if header.get("Modality") not in ("SEG", "RTSTRUCT") or uid in found:
                continue
            found.add(uid)
            dataset = read_dataset(file)
            if not is_whole(dataset):
                raise EOFError("it ends within an element")
            if header.Modality == "SEG":
                segmentations.append(dataset)
            else:
                segments += structure_segments(dataset)
        except Exception as error:  # pydicom has no one exception for a damaged file
            raise UnusableError("unreadable mask", f"{file} is cut short or damaged: {error}") from error
    try:
        return segments + seg_segments(segmentations) if found else None
    except Exception as error:
        names = ", ".join(str(dataset.filename) for dataset in segmentations[:3])
        raise UnusableError("unreadable mask", f"{names} cannot be read as DICOM SEG: {error}") from error


def open_votes(path: Path, scan: Scan) -> Mask:
    if not path.exists():
        raise UnusableError("missing file", f"{path} does not exist")
    if path.is_dir() or not is_volume(path):
        raise UnusableError("unreadable mask", f"{path} is no map of votes. Name a NIfTI, NRRD or MetaImage file")
    return vote_map(path, scan)


def open_segments(path: Path) -> list[Segment]:
    if not path.exists():
        raise UnusableError("missing file", f"{path} does not exist")
    if is_volume(path) and not path.is_dir():
        return label_map_segments(path)
    files = list(files_under(path))
    if (segments := _dicom_segments(files)) is not None:
        return segments
    images = {files_of(file)[0] for file in map(Path, files) if is_volume(file)}
    if len(images) == 1:
        return label_map_segments(images.pop())
    if images:
        raise UnusableError("ambiguous mask", f"{path} holds {len(images)} images. Name one of them as the mask")
    raise UnusableError(
        "unreadable mask", f"{path} is no mask. Name a NIfTI, NRRD, MetaImage, DICOM SEG or RTSTRUCT file"
    )
