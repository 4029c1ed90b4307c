"""Opens the image that a table names, whatever its format."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nodulelab.guards.errors import UnusableError
from nodulelab.imaging.scans import Reference, Scan
from nodulelab.imaging.sources import describe
from nodulelab.imaging.volume_files import is_volume
from nodulelab.imaging.volumes import open_volume
from nodulelab.storage.files import files_under

if TYPE_CHECKING:
    from nodulelab.imaging.dicom import Series
    from nodulelab.imaging.dicom_headers import Frame


@dataclass(frozen=True)
class Image:
    """`columns` is what the rows of its nodules record about the scan."""

    scan: Scan
    columns: dict[str, Any]
    reference: Reference = field(default_factory=Reference)


def series_image(series: Series, frame: Frame) -> Image:
    known = {"scan_id": frame.series_uid, "manufacturer": frame.manufacturer, "slice_thickness_mm": frame.thickness_mm}
    columns = {"source": describe("dicom", **asdict(series)), "header_patient_id": frame.patient_id}
    reference = Reference(frozenset({frame.series_uid} - {""}), frame.frame_of_reference)
    return Image(series.open(), columns | {key: value for key, value in known.items() if value}, reference)


def open_image(path: Path, series_uid: str, acquisition: float | None, watched: list[str]) -> Image:
    """Adds to `watched` any folder besides `path` that it looks into, even if it then fails."""
    if not path.exists():
        raise UnusableError("missing file", f"{path} does not exist")
    if is_volume(path) and not path.is_dir():
        return Image(open_volume(path), {"source": describe("volume", path=str(path))})
    # pydicom is slow to import, and many cohorts have no DICOM.
    from nodulelab.imaging import dicom, dicom_headers

    frames = dicom_headers.read_frames(files_under(path))
    if path.is_file() and len(frames) == 1 and frames[0].number is None:
        # One slice of a series stands for the series around it.
        watched.append(str(path.parent))
        series_uid, frames = frames[0].series_uid, dicom_headers.read_frames(files_under(path.parent))
    frames = dicom.one_series(frames, str(path), series_uid)
    if acquisition is not None:
        frames = dicom.one_acquisition(frames, str(path), acquisition)
    series, kept = dicom.stack(frames, str(path))
    return series_image(series, kept[0])
