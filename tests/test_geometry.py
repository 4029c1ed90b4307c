import itertools

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from pydicom.dataset import Dataset
from scipy.ndimage import map_coordinates

from builders import ORIGIN, SPACING, cropped, dicom_slice, itk, point, save, save_dicom, table_cohort, volume
from nodulelab.features.measuring import feature_table
from nodulelab.features.settings import feature_set
from nodulelab.guards.errors import InputError

CENTRE = (5, 20, 22)
ARRAY = volume()
PATCH = ARRAY[5, 16:24, 18:26]
ORIENTATIONS = [
    "".join(axes) for order in itertools.permutations(["LR", "PA", "SI"]) for axes in itertools.product(*order)
]


def patch_of(folder, image="scan", where=None, **crop):
    return cropped(table_cohort(folder, [{"image": image, **(where or point(CENTRE))}]), **crop).image[0]


def only_reason(folder, image="scan", **row):
    save(ARRAY, folder / "good.nrrd")
    cohort = table_cohort(folder, [{"image": "good.nrrd", **point(CENTRE)}, {"image": image, **point(CENTRE), **row}])
    assert len(cohort.nodules) == 1
    return cohort.excluded["reason"].item()


@given(st.sampled_from(ORIENTATIONS), st.sampled_from(["a.nii.gz", "a.nii", "a.nrrd", "a.mha", "a.mhd"]))
def test_crops_and_features_do_not_depend_on_how_a_scan_is_stored(tmp_path_factory, orientation, name):
    folder = tmp_path_factory.mktemp("scan")
    save(sitk.DICOMOrient(itk(ARRAY), orientation), folder / name)
    save_dicom(folder / "dicom", ARRAY)
    cohorts = [table_cohort(folder, [{"image": image, **point(CENTRE)}]) for image in (name, "dicom")]
    assert all((cropped(cohort).image[0, 0] == PATCH).all() for cohort in cohorts)
    texture = feature_set({"kind": "glrlm", "window_hu": (-1000, 400), "region": "whole", "levels": 8})
    first, second = (feature_table(cropped(cohort), cohort.locations, texture) for cohort in cohorts)
    assert first.equals(second)
    first, second = (cropped(cohort, 10, 1.1, "volume").image for cohort in cohorts)
    assert np.abs(first - second).max() <= 1


def test_fixed_spacing_is_linear_interpolation_in_millimetres(tmp_path):
    save(ARRAY, tmp_path / "a.mha")
    indices = (np.indices((10, 10, 10)) - 5) * 0.5 / np.reshape(SPACING[::-1], (3, 1, 1, 1)) + np.reshape(
        CENTRE, (3, 1, 1, 1)
    )
    expected = map_coordinates(ARRAY.astype(float), indices, order=1)
    assert np.abs(patch_of(tmp_path, "a.mha", size_px=10, spacing_mm=0.5, view="volume") - expected).max() < 1.5
    planes = patch_of(tmp_path, "a.mha", size_px=10, spacing_mm=0.5, view="orthogonal")
    assert np.abs(planes - [expected[5], expected[:, 5], expected[:, :, 5]]).max() < 1.5


def test_missing_slices_keep_their_positions(tmp_path):
    save_dicom(tmp_path / "scan", ARRAY[:5], depths=[0, 1, 2, 6, 7])
    assert (patch_of(tmp_path, where=point((6, 20, 22))) == ARRAY[3, 16:24, 18:26]).all()
    assert "lacks slices" in only_reason(tmp_path, **point((4, 20, 22)))


def test_gantry_tilt_follows_each_slices_position(tmp_path):
    down = np.array([0, np.cos(0.3), -np.sin(0.3)])
    save_dicom(tmp_path / "scan", ARRAY, ImageOrientationPatient=[1, 0, 0, *down.round(8)])
    centre = np.add(ORIGIN, [22 * SPACING[0], 0, 5 * SPACING[2]]) + 20 * SPACING[1] * down
    assert (patch_of(tmp_path, where=dict(zip("xyz", centre, strict=True))) == PATCH).all()


def test_a_prone_series_is_turned_upright(tmp_path):
    def from_the_far_corner(index, dataset):
        dataset.ImagePositionPatient = [round(value, 4) for value in point((index, 39, 43)).values()]

    save_dicom(
        tmp_path / "scan",
        ARRAY[:, ::-1, ::-1],
        change=from_the_far_corner,
        ImageOrientationPatient=[-1, 0, 0, 0, -1, 0],
    )
    assert (patch_of(tmp_path) == PATCH).all()


def test_identical_slices_at_one_position_collapse_and_different_ones_are_refused(tmp_path):
    save_dicom(tmp_path / "scan", ARRAY)
    position = point((5, 0, 0)).values()
    dicom_slice(ARRAY[5], position, "1.2.3.77").save_as(tmp_path / "scan" / "copy", enforce_file_format=True)
    assert (patch_of(tmp_path) == PATCH).all()
    dicom_slice(ARRAY[6], position, "1.2.3.77").save_as(tmp_path / "scan" / "copy", enforce_file_format=True)
    assert "differ but lie at one position" in only_reason(tmp_path)


def test_localizers_are_dropped_and_two_series_are_listed(tmp_path):
    save_dicom(tmp_path / "scan", ARRAY)
    save_dicom(tmp_path / "scan", ARRAY[:1], "1.2.8", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    (tmp_path / "scan" / "notes.txt").write_text("not an image")
    assert (patch_of(tmp_path) == PATCH).all()
    save_dicom(tmp_path / "scan", volume(1)[:9], "1.2.9")
    reason = only_reason(tmp_path)
    assert "1.2.3 (12 slices)" in reason
    assert "1.2.9 (9 slices)" in reason
    assert (patch_of(tmp_path, where=point(CENTRE) | {"series_uid": "1.2.3"}) == PATCH).all()


def test_each_slice_has_its_own_rescale(tmp_path):
    even = ARRAY // 2 * 2

    def rescale(index, dataset):
        dataset.RescaleSlope, dataset.RescaleIntercept = slope, intercept = (2, -2000) if index % 2 else (1, 0)
        stored = ((even[index] - intercept) // slope).astype(np.uint16 if index % 2 else np.int16)
        dataset.set_pixel_data(stored, "MONOCHROME2", 16, generate_instance_uid=False)

    save_dicom(tmp_path / "scan", even, change=rescale)
    cohort = table_cohort(tmp_path, [{"image": "scan", **point((index, 20, 22))} for index in (4, 5)])
    assert (cropped(cohort).image[:, 0] == even[4:6, 16:24, 18:26]).all()


@pytest.mark.parametrize("padding", [-2048, -3024])
def test_scanner_padding_and_the_scans_edge_are_air(tmp_path, padding):
    array = ARRAY.copy()
    array[:, :, :2] = padding
    save(array, tmp_path / "a.nrrd")
    expected = np.full((8, 8), -1000)
    expected[2:, 3:] = ARRAY[5, :6, 2:7]
    assert (patch_of(tmp_path, "a.nrrd", point((5, 2, 3))) == expected).all()


@pytest.mark.parametrize("syntax", ["JPEGLSLossless", "JPEG2000Lossless", "RLELossless"])
def test_compressed_series(tmp_path, syntax):
    save_dicom(tmp_path / "scan", ARRAY, change=lambda _, dataset: dataset.compress(getattr(pydicom.uid, syntax)))
    assert (patch_of(tmp_path) == PATCH).all()


@pytest.mark.parametrize("syntax", ["ImplicitVRLittleEndian", "DeflatedExplicitVRLittleEndian"])
def test_other_encodings(tmp_path, syntax):
    def encode(_, dataset):
        dataset.file_meta.TransferSyntaxUID = getattr(pydicom.uid, syntax)

    save_dicom(tmp_path / "scan", ARRAY, change=encode)
    assert (patch_of(tmp_path) == PATCH).all()


def test_jpeg_lossless(tmp_path):
    writer = sitk.ImageFileWriter()
    writer.SetFileName(str(tmp_path / "slice.dcm"))
    writer.UseCompressionOn()
    writer.SetCompressor("JPEG")
    image = itk(ARRAY[:1])
    image.SetMetaData("0008|0060", "CT")
    writer.Execute(image)
    assert pydicom.dcmread(tmp_path / "slice.dcm").file_meta.TransferSyntaxUID == pydicom.uid.JPEGLosslessSV1
    assert (patch_of(tmp_path, "slice.dcm", point((0, 20, 22))) == ARRAY[0, 16:24, 18:26]).all()


def test_enhanced_multiframe(tmp_path):
    def group(**sequences):
        item = Dataset()
        for name, tags in sequences.items():
            setattr(item, name, [Dataset()])
            item[name][0].update(tags)
        return item

    dataset = dicom_slice(ARRAY[::-1], ORIGIN, SOPClassUID=pydicom.uid.EnhancedCTImageStorage)
    dataset.SharedFunctionalGroupsSequence = [
        group(
            PlaneOrientationSequence={"ImageOrientationPatient": dataset.ImageOrientationPatient},
            PixelMeasuresSequence={"PixelSpacing": dataset.PixelSpacing},
            PixelValueTransformationSequence={"RescaleSlope": 1, "RescaleIntercept": -1024},
        )
    ]
    dataset.PerFrameFunctionalGroupsSequence = [
        group(PlanePositionSequence={"ImagePositionPatient": list(point((index, 0, 0)).values())})
        for index in range(11, -1, -1)
    ]
    del dataset.ImagePositionPatient, dataset.ImageOrientationPatient, dataset.PixelSpacing, dataset.RescaleIntercept
    dataset.save_as(tmp_path / "scan.dcm", enforce_file_format=True)
    assert (patch_of(tmp_path, "scan.dcm") == PATCH).all()


def test_only_the_needed_slices_are_read(tmp_path):
    paths = save_dicom(tmp_path / "scan", ARRAY)
    cohort = table_cohort(tmp_path, [{"image": "scan", **point(CENTRE)}])
    for path in paths[:5] + paths[6:]:
        path.unlink()
    assert (cropped(cohort).image[0] == PATCH).all()


@pytest.mark.parametrize("signed", [0, 1])
def test_bits_above_bits_stored_are_ignored(tmp_path, signed):
    def with_overlay(index, dataset):
        dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation = 12, 11, signed
        dataset.RescaleIntercept = 0 if signed else -1024
        dataset.PixelData = ((ARRAY[index] - int(dataset.RescaleIntercept)) & 0x0FFF | 0x4000).tobytes()

    save_dicom(tmp_path / "scan", ARRAY, change=with_overlay)
    assert (patch_of(tmp_path) == PATCH).all()


def test_ras_and_voxel_coordinates(tmp_path):
    save(sitk.DICOMOrient(itk(ARRAY), "RAS"), tmp_path / "a.nii.gz")
    x, y, z = point(CENTRE).values()
    for coordinates, values in (("ras", (-x, -y, z)), ("voxel", (43 - 22, 39 - 20, 5))):
        cohort = table_cohort(tmp_path, [{"image": "a.nii.gz", **dict(zip("xyz", values, strict=True))}], coordinates)
        assert (cropped(cohort).image[0] == PATCH).all()


@pytest.mark.parametrize("origin", [(-10, 20, -100), (-15, -17, -100)], ids=["outside", "in air"])
def test_ras_read_as_lps_stops_with_the_hint(tmp_path, origin):
    array = np.full(ARRAY.shape, -880, np.int16)
    array[:, 4:14, 4:14] = 30
    save(itk(array, origin=origin), tmp_path / "a.nrrd")
    points = [point((index, 9, 9), origin=origin) for index in (3, 5, 7)]
    rows = [{"image": "a.nrrd", "x": -p["x"], "y": -p["y"], "z": p["z"]} for p in points]
    with pytest.raises(InputError, match="set coordinates: ras"):
        table_cohort(tmp_path, rows)
    assert table_cohort(tmp_path, rows, "ras").nodules["centre_hu"].tolist() == [30, 30, 30]


def test_a_point_outside_is_named(tmp_path):
    reason = only_reason(tmp_path, "good.nrrd", z=412)
    assert reason.startswith("nodules.csv row 3: z = 412.0 mm lies outside")
    assert reason.endswith("good.nrrd (-100.0 to -78.0 mm)")


@pytest.mark.parametrize("top", [1, 255])
def test_an_image_that_is_not_in_hu_stops(tmp_path, top):
    save(((ARRAY + 700) / 900 * top).astype(np.float32), tmp_path / "a.nii")
    with pytest.raises(InputError, match=r"a\.nii is not in Hounsfield units"):
        patch_of(tmp_path, "a.nii")


@pytest.mark.parametrize("name", ["a.mhd", "a.mha", "a.nii", "a.nii.gz", "a.nrrd", "dicom"])
@pytest.mark.parametrize("kept", [0.06, 0.8])
def test_a_truncated_file_costs_only_its_scan(tmp_path, name, kept):
    path = save_dicom(tmp_path / name, ARRAY)[9] if name == "dicom" else save(ARRAY, tmp_path / name)
    path = path.with_suffix(".raw") if name == "a.mhd" else path
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    assert path.name in only_reason(tmp_path, name)


def test_nifti_with_a_rescale(tmp_path):
    path = save((ARRAY + 1024).astype(np.uint16), tmp_path / "a.nii")
    content = bytearray(path.read_bytes())
    content[112:120] = np.array([1, -1024], "<f4").tobytes()
    path.write_bytes(content)
    assert (patch_of(tmp_path, "a.nii") == PATCH).all()


def test_an_absurd_header_is_refused_unread(tmp_path):
    path = save(ARRAY, tmp_path / "a.mhd")
    path.write_text(path.read_text().replace("DimSize = 44 40 12", "DimSize = 90000 90000 9000"))
    assert "the limit is" in only_reason(tmp_path, "a.mhd")


@given(
    st.sampled_from(ORIENTATIONS),
    st.lists(
        st.tuples(st.integers(0, 11), st.integers(0, 39), st.integers(0, 43)), min_size=1, max_size=9, unique=True
    ),
)
def test_many_points_of_a_raw_scan_get_their_own_pixels(tmp_path_factory, orientation, voxels):
    folder = tmp_path_factory.mktemp("points")
    save(sitk.DICOMOrient(itk(volume()), orientation), folder / "a.mhd")
    cohort = table_cohort(folder, [{"image": "a.mhd", **point(voxel)} for voxel in voxels])
    padded = np.pad(volume(), [(0, 0), (4, 4), (4, 4)], constant_values=-1000)
    np.testing.assert_array_equal(cropped(cohort).image[:, 0], [padded[k, j : j + 8, i : i + 8] for k, j, i in voxels])
    around = [np.sort(volume()[k, max(j - 1, 0) : j + 2, max(i - 1, 0) : i + 2], axis=None) for k, j, i in voxels]
    assert cohort.nodules["centre_hu"].tolist() == [values[len(values) // 2] for values in around]
