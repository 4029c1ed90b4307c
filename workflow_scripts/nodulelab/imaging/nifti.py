"""Opens NIfTI and Analyze files, and settles which of their two matrices places the voxels."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header
from nibabel.spatialimages import HeaderDataError
from nibabel.spm2analyze import Spm2AnalyzeHeader
from nibabel.volumeutils import array_from_file
from zlib_ng import gzip_ng, zlib_ng

from nodulelab.guards.errors import UnusableError
from nodulelab.imaging.scans import Box, Scan, box_corners, check_size

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0])
MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # NIfTI's codes for metres and microns
SAME_PLACE_MM = 0.5
DAMAGE: tuple[Any, ...] = (
    OSError,
    EOFError,
    ValueError,
    KeyError,
    OverflowError,
    MemoryError,
    zlib_ng.error,
    HeaderDataError,
)


@dataclass(frozen=True)
class _Rescaled:
    """Rescales only the boxes that are read: a whole scan of floats is several times its stored size."""

    stored: np.ndarray
    slope: float
    intercept: float

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape

    def __getitem__(self, box: Box, /) -> np.ndarray:
        return self.stored[box] * np.float32(self.slope) + np.float32(self.intercept)


def _opened(path: Path) -> Any:
    """zlib-ng unpacks a mask ten times as fast as Python's own zlib."""
    return gzip_ng.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _header(path: Path) -> Any:
    """Unchecked, because nibabel's checks replace a missing voxel size by 1 mm."""
    with _opened(path) as file:
        block = file.read(Nifti2Header.sizeof_hdr)
    for kind in (Nifti1Header, Nifti2Header, Spm2AnalyzeHeader):
        if kind.may_contain_header(block):
            return kind(block[: kind.sizeof_hdr], check=False)
    raise ValueError("it has no NIfTI header, or is cut short")


def _qform(header: Any) -> np.ndarray | None:
    if not header["qform_code"] > 0:
        return None
    header = header.copy()
    header["pixdim"] = [-1 if header["pixdim"][0] < 0 else 1, *np.abs(header["pixdim"][1:])]
    return header.get_qform()[:3]


def _conflict(sform: np.ndarray, qform: np.ndarray | None, shape: tuple[int, ...], path: Path) -> str:
    """How the qform contradicts the sform, if it does. A contradiction in size or handedness is refused."""
    if qform is None or np.allclose(np.abs(qform), np.eye(4)[:3]):
        return ""
    corners = np.column_stack([box_corners(np.zeros(3), np.array(shape) - 1), np.ones(8)])
    apart_mm = np.linalg.norm(corners @ (sform - qform).T, axis=1).max()
    sizes = [np.linalg.norm(form[:, :3], axis=0) for form in (sform, qform)]
    directions = sform[:, :3] / sizes[0]
    mirrored = np.linalg.det(sform[:, :3]) * np.linalg.det(qform[:, :3]) < 0
    # A qform cannot hold the shear of a tilted gantry, so it must differ from such an sform.
    sheared = not np.allclose(directions.T @ directions, np.eye(3), atol=1e-3)
    if not mirrored and (apart_mm < SAME_PLACE_MM or sheared):
        return ""
    said = f"the sform and the qform of {path}"
    remedy = "Convert it from DICOM again, or set the code of the wrong one to 0"
    if mirrored:
        raise UnusableError("conflicting geometry", f"{said} are mirror images of each other. {remedy}")
    if not np.allclose(sizes[0], sizes[1], rtol=0.01):
        listed = " and ".join(" x ".join(f"{size:.3g}" for size in each) for each in sizes)
        raise UnusableError("conflicting geometry", f"{said} give voxels of {listed} mm. {remedy}")
    return f"{said} lie up to {apart_mm:.1f} mm apart. {remedy}"


def _placement(header: Any, shape: tuple[int, ...], path: Path) -> tuple[np.ndarray, bool, str]:
    """The matrix from indices to LPS millimetres, whether the file gives one, and any doubt about it."""
    is_nifti = isinstance(header, Nifti1Header)
    unit_mm = MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0) if is_nifti else 1.0
    if is_nifti and header["sform_code"] > 0 and np.linalg.det(header.get_sform()):
        sform, qform = header.get_sform()[:3] * unit_mm, _qform(header)
        return RAS_TO_LPS @ sform, True, _conflict(sform, None if qform is None else qform * unit_mm, shape, path)
    if is_nifti and (qform := _qform(header)) is not None:
        return RAS_TO_LPS @ qform * unit_mm, True, ""
    return np.eye(4)[:3] * [*np.abs(header["pixdim"][1:4]), 0] * unit_mm, False, ""


def open_nifti(header_file: Path, voxel_file: Path) -> Scan:
    """The two files are one, except in a .hdr and .img pair."""
    reading = header_file
    try:
        header = _header(header_file)
        shape, dtype = header.get_data_shape(), header.get_data_dtype()
        if len(shape) < 3 or min(shape) < 1 or set(shape[3:]) - {1} or dtype.kind not in "iuf":
            raise UnusableError("unreadable scan", f"{header_file} is not a 3D grey-level image: its size is {shape}")
        shape = shape[:3]
        check_size(shape, str(header_file))
        matrix, located, doubt = _placement(header, shape, header_file)
        slope, intercept = header.get_slope_inter()
        offset = max(header.get_data_offset(), header.sizeof_hdr + 4 if header_file == voxel_file else 0)
        reading = voxel_file
        with _opened(voxel_file) as file:
            stored = array_from_file(shape, dtype, file, offset, mmap=False).T
            file.read(1)  # Only at its end does gzip verify a file's checksum.
    except DAMAGE as error:
        cause = str(error).splitlines()[0] if str(error) else type(error).__name__
        raise UnusableError("unreadable scan", f"{reading} is cut short or damaged: {cause}") from error
    plain = slope in (None, 1) and not intercept
    pixels = stored if plain else _Rescaled(stored, slope, intercept or 0)
    return Scan(str(header_file), pixels, matrix[:, 3], matrix[:, :3].T[::-1], located=located, doubt=doubt)
