"""A small chest, and its nodule in every scan and mask format, written without the library under test."""

import nibabel as nib
import numpy as np
import pandas as pd
import pydicom
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.pixels import pack_bits
from scipy.spatial.transform import Rotation
from skimage.measure import find_contours

from builders import dicom_slice
from nodulelab.cohorts.cohort import read_cohort

SHAPE = (20, 56, 60)
CENTRE = (6, 18, 17)
SERIES, FRAME = "1.2.3", "1.2.30"
# From (slice, row, column, 1) to LPS millimetres.
GRID = np.array([[0, 0, 0.7, -10], [0, 0.9, 0, 20], [2, 0, 0, -100], [0, 0, 0, 1]])


def ball(centre=CENTRE, radius_mm=5.0):
    offsets = (np.moveaxis(np.indices(SHAPE), 0, -1) - centre) * [2, 0.9, 0.7]
    return np.linalg.norm(offsets, axis=-1) <= radius_mm


# Lopsided, so that no flip of it is itself.
NODULE = ball() | ball((7, 21, 22), 3)


def chest(*findings, seed=0):
    """Lung within a wall. Each finding is its voxels and its HU."""
    array = np.full(SHAPE, 30.0)
    array[:, 3:-3, 3:-3] = -860
    for inside, hu in findings or [(NODULE, 20)]:
        array[inside] = hu
    return np.rint(array + np.random.default_rng(seed).normal(0, 25, SHAPE)).astype(np.int16)


CHEST = chest()


def turned(degrees=(0, 0, 0), tilt=0):
    """GRID on a tilted gantry, and then rotated."""
    grid, rotation = GRID.copy(), np.eye(4)
    grid[:3, 1] = Rotation.from_euler("x", tilt, degrees=True).apply(grid[:3, 1])
    rotation[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    return rotation @ grid


def lps(index, grid=GRID):
    return np.asarray(index) @ grid[:3, :3].T + grid[:3, 3]


def xyz(index, grid=GRID):
    return dict(zip("xyz", lps(index, grid), strict=True))


def restored(array, grid, order=(0, 1, 2), flips=()):
    """The same voxels at the same places, stored another way."""
    grid = grid.copy()
    for axis in flips:
        grid[:, 3] += grid[:, axis] * (array.shape[axis] - 1)
        grid[:, axis] *= -1
    return np.flip(array, tuple(flips)).transpose(order), grid[:, [*order, 3]]


def regridded(factor):
    """The grid whose voxels are `factor` of GRID's along each axis, and fill the same space."""
    scale = np.diag([*factor, 1.0])
    scale[:3, 3] = (np.array(factor) - 1) / 2
    return GRID @ scale


def ras(grid):
    return np.diag([-1, -1, 1, 1]) @ grid[:, [2, 1, 0, 3]]


def save_nifti(path, array, grid=GRID, codes=(1, 0), qform=None, unit="mm", kind=nib.Nifti1Image):
    """`codes` are those of the sform and the qform."""
    scale = np.diag([*[{"meter": 1e-3, "micron": 1e3}.get(unit, 1)] * 3, 1])
    image = kind((array.astype(np.uint8) if array.dtype == bool else array).T, None)
    image.set_qform(scale @ ras(grid if qform is None else qform), codes[1])
    image.set_sform(scale @ ras(grid), codes[0])
    image.header.set_xyzt_units(unit)
    nib.save(kind(image.dataobj, None, image.header), path)
    return path


def save_nrrd(path, array, grid=GRID, fields=()):
    """A fourth axis, at the end, holds Slicer's layers."""
    vectors = [f"({x},{y},{z})" for x, y, z in grid[:3].T]
    layered = array.ndim == 4
    lines = [
        *("NRRD0004", "type: short", f"dimension: {array.ndim}", "space: left-posterior-superior"),
        f"sizes: {' '.join(map(str, array.shape[::-1]))}",
        f"space directions: {'none ' * layered}{' '.join(vectors[2::-1])}",
        f"kinds: {'list ' * layered}domain domain domain",
        *("endian: little", "encoding: raw", f"space origin: {vectors[3]}", *fields),
    ]
    path.write_bytes("\n".join([*lines, "", ""]).encode() + array.astype("<i2").tobytes())
    return path


def save_slicer(path, segments, grid=GRID, value=1):
    """Each segment gets a layer of its own, with the same label value."""
    fields = [
        f"Segment{layer}_{key}:={text}"
        for layer, name in enumerate(segments)
        for key, text in {"Name": name, "Layer": layer, "LabelValue": value}.items()
    ]
    return save_nrrd(path, np.stack(list(segments.values()), -1) * value, grid, fields)


def save_metaimage(path, array, grid=GRID, data=None):
    """`data` is the header's last field, if each slice has a file of its own."""
    sizes = np.linalg.norm(grid[:3, 2::-1], axis=0)
    fields = {
        "ObjectType": ["Image"],
        "NDims": [3],
        "BinaryData": [True],
        "TransformMatrix": (grid[:3, 2::-1] / sizes).T.ravel(),
        "Offset": grid[:3, 3],
        "ElementSpacing": sizes,
        "DimSize": array.shape[::-1],
        "ElementType": ["MET_SHORT"],
        "ElementDataFile": [data or f"{path.stem}.raw"],
    }
    path.write_text("".join(f"{key} = {' '.join(map(str, values))}\n" for key, values in fields.items()))
    parts = {f"s{n + 1:02}.raw": plane for n, plane in enumerate(array)} if data else {f"{path.stem}.raw": array}
    for name, part in parts.items():
        (path.parent / name).write_bytes(part.astype("<i2").tobytes())
    return path


def item(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return dataset


def _decimals(values, digits=6):
    return [round(float(value), digits) for value in np.ravel(values)]


def _in_plane(grid):
    pixel_mm = np.linalg.norm(grid[:3, 1:3], axis=0)
    return _decimals((grid[:3, 1:3] / pixel_mm).T[::-1]), _decimals(pixel_mm)


def save_series(folder, array, grid=GRID, slices=None, prefix="ct", first=1, **tags):
    """`slices` are the places of the array's planes on the grid."""
    folder.mkdir(exist_ok=True)
    orientation, pixel_mm = _in_plane(grid)
    for number, (plane, index) in enumerate(zip(array, range(len(array)) if slices is None else slices, strict=True)):
        dataset = dicom_slice(plane, lps((index, 0, 0), grid), f"{SERIES}.{first + number}", SERIES)
        dataset.ImageOrientationPatient, dataset.PixelSpacing = orientation, pixel_mm
        dataset.update({"FrameOfReferenceUID": FRAME, "InstanceNumber": first + number} | tags)
        dataset.save_as(folder / f"{prefix}{number:02}", enforce_file_format=True)
    return folder


def _save(dataset, path):
    path.parent.mkdir(exist_ok=True)
    dataset.SOPInstanceUID, dataset.file_meta = pydicom.uid.generate_uid(), FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    dataset.save_as(path, enforce_file_format=True)
    return path


def save_seg(path, segments, grid=GRID, kind="BINARY", first=1, digits=6, series=SERIES, frame=FRAME, **measures):
    """Empty frames are left out. `segments` maps names to arrays, and `first` is the first one's number."""
    numbered = dict(enumerate(segments.values(), first))
    if kind == "LABELMAP":
        numbered = {0: sum(number * array for number, array in numbered.items())}
    frames = [(number, k, plane) for number, array in numbered.items() for k, plane in enumerate(array) if plane.any()]
    orientation, pixel_mm = _in_plane(grid)
    pixels = np.array([plane for _, _, plane in frames[::-1]], np.uint8)
    names = {0: "Background"} if kind == "LABELMAP" else {}
    dataset = item(
        SOPClassUID=pydicom.uid.SegmentationStorage,
        Modality="SEG",
        SeriesInstanceUID="1.2.4",
        FrameOfReferenceUID=frame,
        SegmentationType=kind,
        MaximumFractionalValue=255,
        ReferencedSeriesSequence=[item(SeriesInstanceUID=series)],
        SegmentSequence=[
            item(SegmentNumber=number, SegmentLabel=name)
            for number, name in (names | dict(enumerate(segments, first))).items()
        ],
        SharedFunctionalGroupsSequence=[
            item(
                PlaneOrientationSequence=[item(ImageOrientationPatient=orientation)],
                PixelMeasuresSequence=[item(PixelSpacing=pixel_mm, **measures)],
            )
        ],
        PerFrameFunctionalGroupsSequence=[
            item(
                PlanePositionSequence=[item(ImagePositionPatient=_decimals(lps((k, 0, 0), grid), digits))],
                SegmentIdentificationSequence=[item(ReferencedSegmentNumber=number)] if number else [],
            )
            for number, k, _ in frames[::-1]
        ],
    )
    dataset.set_pixel_data(pixels, "MONOCHROME2", 8)
    if kind == "BINARY":
        dataset.update({"BitsAllocated": 1, "BitsStored": 1, "HighBit": 0, "PixelData": pack_bits(pixels)})
    return _save(dataset, path)


def traced(inside):
    """Contours of (slice, row, column) points, halfway between the pixels. A hole gets one of its own."""
    return [
        np.insert(line[:-1] - 1, 0, k, axis=1)
        for k, plane in enumerate(inside)
        for line in find_contours(np.pad(plane, 1).astype(float), 0.5)
    ]


def save_rtstruct(path, structures, grid=GRID, kind="CLOSED_PLANAR", first=1, series=SERIES, frame=FRAME):
    """`structures` maps names to lists of contours. The file lists their contours in the reverse order."""
    study = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID=series)])
    dataset = item(
        SOPClassUID=pydicom.uid.RTStructureSetStorage,
        Modality="RTSTRUCT",
        ReferencedFrameOfReferenceSequence=[item(FrameOfReferenceUID=frame, RTReferencedStudySequence=[study])],
        StructureSetROISequence=[
            item(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=frame)
            for number, name in enumerate(structures, first)
        ],
        ROIContourSequence=[
            item(
                ReferencedROINumber=number,
                ContourSequence=[
                    item(ContourGeometricType=kind if len(c) > 1 else "POINT", ContourData=_decimals(lps(c, grid), 3))
                    for c in contours
                ],
            )
            for number, contours in enumerate(structures.values(), first)
        ][::-1],
    )
    return _save(dataset, path)


def placed(folder, *rows, labelled=False, coordinates="lps"):
    """Read as for prediction unless told otherwise, so that any number of rows may be left out."""
    pd.DataFrame([{"patient_id": "P1", "label": 1} | row for row in rows]).to_csv(folder / "nodules.csv", index=False)
    return read_cohort(folder / "nodules.csv", {"format": "table", "coordinates": coordinates}, labelled=labelled)


def painted(locations, shape=SHAPE):
    """Each row's mask on the whole grid of its scan."""
    whole = np.zeros((len(locations), *shape), np.uint8)
    for votes, row in zip(whole, locations.itertuples(), strict=True):
        box = tuple(slice(start, start + size) for start, size in zip(row.mask_start, row.mask_shape, strict=True))
        votes[box] = np.frombuffer(row.mask_votes, np.uint8).reshape(row.mask_shape)
    return whole


def mask_of(folder, image, mask, shape=SHAPE, **row):
    cohort = placed(folder, {"image": image, "mask": mask, **row})
    assert cohort.excluded["reason"].tolist() == []
    return painted(cohort.locations, shape)[0]


def reason_for(folder, **row):
    return placed(folder, row).excluded["reason"].item()
