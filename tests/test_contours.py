"""DICOM SEG, RTSTRUCT and Slicer's files give the voxels that were drawn."""

import itertools

import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from builders import cropped
from contour_builders import (
    CHEST,
    GRID,
    NODULE,
    SHAPE,
    ball,
    chest,
    mask_of,
    painted,
    placed,
    reason_for,
    regridded,
    restored,
    save_metaimage,
    save_nifti,
    save_nrrd,
    save_rtstruct,
    save_seg,
    save_series,
    save_slicer,
    traced,
    turned,
    xyz,
)
from nodulelab.features.measuring import feature_table
from nodulelab.features.settings import feature_set

MARGIN = ball(radius_mm=9)
NAMED = {
    "seg.dcm": save_seg,
    "rs.dcm": lambda path, segments, *more, **options: save_rtstruct(
        path, {name: traced(inside) for name, inside in segments.items()}, *more, **options
    ),
    "a.seg.nrrd": save_slicer,
}
VOLUMES = {"nii.gz": save_nifti, "nrrd": save_nrrd, "mhd": save_metaimage}
STORAGE = st.tuples(st.permutations([0, 1, 2]), st.sets(st.integers(0, 2)).map(sorted))
TEXTURE = {"kind": "glrlm", "window_hu": (-1000, 400), "region": "any", "levels": 8}


@pytest.fixture
def ct(tmp_path):
    return save_series(tmp_path / "ct", CHEST)


def stored(array, grid, storage, axial=False):
    """DICOM keeps its slices, but may turn and flip them."""
    order, flips = storage
    return restored(array, grid, sorted(order, key=bool) if axial else order, flips)


@settings(max_examples=8)
@given(STORAGE, STORAGE, st.integers(1, 250), st.tuples(*[st.integers(-20, 20)] * 3), st.sampled_from([0, 15, -10]))
def test_one_nodule_in_every_format_gives_the_same_crop_mask_and_features(
    tmp_path_factory, scan_storage, mask_storage, value, degrees, tilt
):
    folder, grid = tmp_path_factory.mktemp("formats"), turned(degrees, tilt)
    images = [save(folder / f"ct.{end}", *stored(CHEST, grid, scan_storage)) for end, save in VOLUMES.items()]
    images.append(save_series(folder / "ct", *stored(CHEST, grid, scan_storage, axial=True)))
    inside, own = stored(NODULE, grid, mask_storage)
    masks = [(save(folder / f"m.{end}", inside * np.int16(value), own), "") for end, save in VOLUMES.items()]
    masks.append((save_slicer(folder / "m.seg.nrrd", {"lung": ~inside, "Nodule": inside}, own, value), "nodule"))
    inside, own = stored(NODULE, grid, mask_storage, axial=True)
    for kind, full in {"BINARY": 1, "FRACTIONAL": 200, "LABELMAP": 1}.items():
        masks.append((save_seg(folder / kind, {"n": inside * full}, own, kind, value), value))
    masks.append((save_rtstruct(folder / "rs", {"GTV": traced(inside)}, own, first=value), value))

    rows = [{"image": i, "mask": m, "mask_label": label} for i, (m, label) in itertools.product(images, masks)]
    cohort = placed(folder, *rows)
    assert cohort.excluded["reason"].tolist() == []
    assert (painted(cohort.locations) == NODULE).all()
    crops = cropped(cohort, 24)
    plane, row, column = (int(cohort.locations[axis][0] + 0.5) for axis in ("slice", "row", "column"))
    assert (crops.image[:, 0] == CHEST[plane, row - 12 : row + 12, column - 12 : column + 12]).all()
    assert (crops.mask[:, 0] == NODULE[plane, row - 12 : row + 12, column - 12 : column + 12]).all()
    features = feature_table(crops, cohort.locations, feature_set(TEXTURE)).iloc[:, 1:]
    assert (features == features.iloc[0]).all(axis=None)
    resampled = cropped(cohort, 16, 1.0, "volume").image
    assert np.abs(resampled - resampled[0]).max() <= 2
    np.testing.assert_allclose(cohort.nodules[["x", "y", "z"]].std(), 0, atol=1e-3)


@pytest.mark.parametrize("name", NAMED)
def test_overlapping_segments_are_chosen_by_name_in_any_case(ct, tmp_path, name):
    NAMED[name](tmp_path / name, {"Margin": MARGIN, "GTV 1": NODULE})
    assert_array_equal(mask_of(tmp_path, ct, name, mask_label="gtv 1"), NODULE)
    assert_array_equal(mask_of(tmp_path, ct, name, mask_label="MARGIN"), MARGIN)
    assert "(GTV 1). Name one in a column mask_label" in reason_for(tmp_path, image=ct, mask=name)
    assert "has no label CTV, only 1 (Margin)" in reason_for(tmp_path, image=ct, mask=name, mask_label="CTV")


@pytest.mark.parametrize("name", ["seg.dcm", "rs.dcm"])
def test_a_name_that_is_another_segments_number(ct, tmp_path, name):
    NAMED[name](tmp_path / name, {"Margin": MARGIN, "1": NODULE})
    assert "fits the labels 1 (Margin), 2 (1)" in reason_for(tmp_path, image=ct, mask=name, mask_label=1)
    for label, expected in {"name:1": NODULE, "number:1": MARGIN, "2.0": NODULE}.items():
        assert_array_equal(mask_of(tmp_path, ct, name, mask_label=label), expected)


def test_an_old_slicer_file_has_a_layer_per_segment(ct, tmp_path):
    fields = ["Segment0_Name:=Rand", "Segment1_Name:=Läsion"]
    save_nrrd(tmp_path / "a.seg.nrrd", np.stack([MARGIN, NODULE], -1), fields=fields)
    for label in ("LÄSION", 2):
        assert_array_equal(mask_of(tmp_path, ct, "a.seg.nrrd", mask_label=label), NODULE)


@pytest.mark.parametrize("name", ["seg.dcm", "rs.dcm"])
def test_contours_of_another_frame_of_reference_are_refused(ct, tmp_path, name):
    NAMED[name](tmp_path / name, {"n": NODULE}, series="1.9", frame="1.90")
    assert "was drawn on another series (1.9)" in reason_for(tmp_path, image=ct, mask=name)
    NAMED[name](tmp_path / name, {"n": NODULE}, series="1.9")
    assert_array_equal(mask_of(tmp_path, ct, name), NODULE)


def rectangle(low, high, plane=6):
    return np.array([(plane, low, low), (plane, low, high), (plane, high, high), (plane, high, low)], float)


OUTER, HOLE, ISLAND = rectangle(9.5, 24.5), rectangle(12.5, 21.5), rectangle(14.5, 19.5)


@pytest.mark.parametrize(
    ("contours", "kind", "pixels"),
    [
        ([HOLE, OUTER], "CLOSED_PLANAR", 15**2 - 9**2),
        ([OUTER, HOLE], "CLOSEDPLANAR_XOR", 15**2 - 9**2),
        ([np.vstack([OUTER, OUTER[:1], HOLE[:1], HOLE[::-1]])], "CLOSED_PLANAR", 15**2 - 9**2),
        ([ISLAND, OUTER, HOLE], "CLOSED_PLANAR", 15**2 - 9**2 + 5**2),
        ([OUTER, OUTER], "CLOSED_PLANAR", 15**2),
        ([OUTER, rectangle(19.5, 29.5)], "CLOSED_PLANAR", 15**2 + 10**2 - 5**2),
        ([OUTER, rectangle(19.5, 29.5)], "CLOSEDPLANAR_XOR", 15**2 + 10**2 - 2 * 5**2),
        ([rectangle(10, 24), rectangle(12, 22)], "CLOSED_PLANAR", 15**2 - 9**2),
    ],
    ids=["hole", "xor", "keyhole", "island", "twice", "overlap", "xor overlap", "through centres"],
)
def test_holes_in_a_structure(ct, tmp_path, contours, kind, pixels):
    save_rtstruct(tmp_path / "rs.dcm", {"isocentre": [OUTER[:1]], "GTV": contours}, kind=kind)
    found = mask_of(tmp_path, ct, "rs.dcm")
    assert found.sum() == found[6].sum() == pixels


@pytest.mark.parametrize("name", ["seg.dcm", "rs.dcm"])
@pytest.mark.parametrize("factor", [(1 / 3, 1 / 3, 1 / 3), (1, 1 / 2, 1 / 2)])
def test_planes_on_a_finer_grid(ct, tmp_path, name, factor):
    finer = np.kron(NODULE, np.ones([round(1 / each) for each in factor], bool))
    NAMED[name](tmp_path / name, {"n": finer}, regridded(factor))
    assert_array_equal(mask_of(tmp_path, ct, name), NODULE)


@pytest.mark.parametrize("name", ["seg.dcm", "rs.dcm"])
@pytest.mark.parametrize("times", [2, 3])
def test_planes_thicker_than_the_scans_slices(tmp_path, name, times):
    ct = save_series(tmp_path / "ct", CHEST.repeat(times, 0), regridded((1 / times, 1, 1)))
    NAMED[name](tmp_path / name, {"n": NODULE}, **({"SliceThickness": 2} if name == "seg.dcm" else {}))
    assert_array_equal(mask_of(tmp_path, ct, name, (20 * times, *SHAPE[1:])), NODULE.repeat(times, 0))


@pytest.mark.parametrize("name", ["seg.dcm", "rs.dcm"])
def test_planes_that_cross_the_scans_slices(ct, tmp_path, name):
    NAMED[name](tmp_path / name, {"n": NODULE.transpose(1, 0, 2)}, GRID[:, [1, 0, 2, 3]])
    assert_array_equal(mask_of(tmp_path, ct, name), NODULE)


@pytest.mark.parametrize("name", ["seg.dcm", "rs.dcm"])
def test_one_slice_nodules_stay_one_slice(tmp_path, name):
    one, other = ball(radius_mm=1.9), ball((18, 18, 17), 1.9)
    ct = save_series(tmp_path / "ct", chest((one | other, 20)))
    NAMED[name](tmp_path / name, {"both": one | other}, **({"SliceThickness": 5} if name == "seg.dcm" else {}))
    assert_array_equal(mask_of(tmp_path, ct, name, **xyz((18, 18, 17))), other)


@pytest.mark.parametrize("measures", [{}, {"SliceThickness": 0, "SpacingBetweenSlices": 0}, {"SliceThickness": 0.625}])
def test_seg_positions_rounded_to_a_hundredth(tmp_path, measures):
    grid = GRID @ np.diag([0.3125, 1, 1, 1])
    save_seg(tmp_path / "seg.dcm", {"n": NODULE}, grid, digits=2, **measures)
    assert_array_equal(mask_of(tmp_path, save_series(tmp_path / "ct", CHEST, grid), "seg.dcm"), NODULE)


def test_seg_frames_that_do_not_end_on_a_whole_byte(ct, tmp_path):
    save_seg(tmp_path / "seg.dcm", {"margin": MARGIN[:, :35, :37], "nodule": NODULE[:, :35, :37]})
    assert_array_equal(mask_of(tmp_path, ct, "seg.dcm", mask_label=1), MARGIN)
    assert_array_equal(mask_of(tmp_path, ct, "seg.dcm", mask_label=2), NODULE)


def test_a_fractional_seg_is_cut_at_half(ct, tmp_path):
    save_seg(tmp_path / "seg.dcm", {"n": np.where(NODULE, 128, MARGIN * 127)}, kind="FRACTIONAL")
    assert_array_equal(mask_of(tmp_path, ct, "seg.dcm"), NODULE)


def test_a_folder_of_seg_files(ct, tmp_path):
    lower = np.arange(20)[:, None, None] < 6
    save_seg(tmp_path / "seg/a", {"nodule": NODULE & lower})
    save_seg(tmp_path / "seg/b", {"nodule": NODULE & ~lower})
    save_seg(tmp_path / "seg/of another scan", {"other": MARGIN}, series="1.9", frame="1.90")
    assert_array_equal(mask_of(tmp_path, ct, "seg"), NODULE)
    save_seg(tmp_path / "seg/c", {"margin": MARGIN})
    assert "1 (nodule), 1 (margin)" in reason_for(tmp_path, image=ct, mask="seg")
    assert_array_equal(mask_of(tmp_path, ct, "seg", mask_label="margin"), MARGIN)


def test_a_headerless_structure_set_beside_the_slices(ct, tmp_path):
    dataset = pydicom.dcmread(save_rtstruct(ct / "rs", {"GTV": traced(NODULE)}))
    dataset.preamble, dataset.file_meta = None, pydicom.dataset.FileMetaDataset()
    dataset.save_as(ct / "rs", implicit_vr=True)
    assert (ct / "rs").read_bytes()[:2] == b"\x08\x00"
    for mask in (ct, ct / "rs"):
        assert_array_equal(mask_of(tmp_path, ct, mask), NODULE)


@pytest.mark.parametrize("name", NAMED)
@pytest.mark.parametrize("delimited", [False, True])
def test_a_file_that_is_cut_short_never_gives_part_of_a_mask(ct, tmp_path, name, delimited):
    path = NAMED[name](tmp_path / name, {"n": NODULE})
    if delimited and name.endswith(".dcm"):
        dataset = pydicom.dcmread(path)
        for element in dataset.iterall():
            element.is_undefined_length = element.VR == "SQ"
        dataset.save_as(path)
    content = path.read_bytes()
    for kept in range(50, 100, 3):
        (tmp_path / f"{kept}{name}").write_bytes(content[: len(content) * kept // 100])
    cohort = placed(tmp_path, *({"image": ct, "mask": f"{kept}{name}"} for kept in range(50, 100, 3)))
    assert cohort.nodules.empty
    assert cohort.excluded["kind"].str.startswith("unreadable").all()
