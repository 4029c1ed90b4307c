import numpy as np
import pandas as pd
import pytest

from feature_builders import CUBE, ball, located, measured, nodule
from nodulelab.features.repeats import repeated_table
from nodulelab.features.settings import feature_set
from nodulelab.imaging.cutting import cut_all

SHAPE = (21, 31, 31)
IMAGE, MASK = nodule(SHAPE, (4, 7, 9))
# The second reader misses the middle slice.
READERS = [MASK > 0, ball(SHAPE, (1, 3, 3), (8, 15, 15)), ball(SHAPE, (3, 6, 7))]
QUICK = {"classes": ["shape", "firstorder"]}


@pytest.fixture(scope="module")
def locations(tmp_path_factory):
    """The nodule `n` has three readers, and `alone` one."""
    one = located(tmp_path_factory.mktemp("readers"), IMAGE, MASK)
    start, shape = one["mask_start"].item(), one["mask_shape"].item()
    bits = sum(own.astype(np.uint16) << bit for own, bit in zip(READERS, (0, 2, 9), strict=True))
    readers = bits[tuple(map(slice, start, np.add(start, shape)))].tobytes()
    return pd.concat([one.assign(nodule_id="alone", mask_readers=None), one.assign(mask_readers=readers)])


def repeated(locations, by_readers, **given):
    settings = feature_set({"kind": "radiomics", "crop": CUBE} | given)
    return repeated_table(cut_all(locations, settings.crop), locations, settings, by_readers)


@pytest.mark.parametrize(
    "given",
    [
        QUICK,
        QUICK | {"filters": ["wavelet", "log"]},
        {"parameters": {"featureClass": {"shape": None, "firstorder": None}}},
        {"kind": "mine.py:simple"},
    ],
    ids=["plain", "filters", "parameters", "users"],
)
def test_each_readers_whole_mask_is_measured(locations, given, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mine.py").write_text(
        "def simple(image, mask, spacing_mm):\n"
        "    return {'shape_voxel_volume': mask.sum(), 'firstorder_mean': image[mask].mean()}"
    )
    given = given | {"crop": CUBE | {"size_px": 10}}
    table, usual = repeated(locations, True, **given), measured(locations[1:], **given)
    assert list(table) == ["nodule_id", "outline", *usual]
    assert table[["nodule_id", "outline"]].to_numpy().tolist() == [["n", 0], ["n", 1], ["n", 2]]
    assert table.filter(like="voxel_volume").squeeze().tolist() == [own.sum() for own in READERS]
    means = table.filter(regex="firstorder_mean$").iloc[:, 0]
    assert means.tolist() == pytest.approx([IMAGE[own].mean() for own in READERS])
    pd.testing.assert_frame_equal(table[usual.columns][:1], usual)


def test_a_reader_who_misses_the_plane_has_no_values(locations):
    given = {"kind": "glrlm", "region": "half", "crop": {"size_px": 24}}
    table, usual = repeated(locations, True, **given), measured(locations[1:], **given)
    assert table[usual.columns].isna().mean(axis=1).tolist() == [0, 1, 0]
    pd.testing.assert_frame_equal(table[usual.columns][:1], usual)


def test_without_two_readers_there_are_columns_but_no_rows(locations):
    for some in (locations[:1], locations.drop(columns="mask_readers")):
        table = repeated(some, True, **QUICK)
        assert table.empty
        assert list(table) == ["nodule_id", "outline", *measured(some, **QUICK)]
    assert repeated(locations[:0], True, **QUICK).empty
    assert repeated(locations, False, kind="glrlm", crop={}).empty


def test_perturbed_masks_differ_by_a_pixel_and_are_the_same_in_any_shard(locations):
    table = repeated(locations, False, **QUICK).set_index(["nodule_id", "outline"])
    alone = repeated(locations[1:], False, **QUICK).set_index(["nodule_id", "outline"])
    pd.testing.assert_frame_equal(table.loc[["n"]], alone, check_exact=True)
    assert not table.loc["n"].equals(table.loc["alone"])
    neighbours = np.stack([MASK, *(np.roll(MASK, step, axis) for step in (-1, 1) for axis in (1, 2))])
    grown, shrunk, shifted, roughened = alone["radiomics_shape_voxel_volume"]
    assert (grown, shrunk, shifted) == (neighbours.any(0).sum(), neighbours.all(0).sum(), MASK.sum())
    assert shrunk < roughened < grown
    assert alone["radiomics_firstorder_mean"].nunique() == 4


def test_a_single_voxel_is_not_shrunk_away(tmp_path):
    table = repeated(located(tmp_path, *nodule(SHAPE, 0.5)), False, **QUICK)
    assert table["radiomics_shape_voxel_volume"].tolist()[:3] == [5, 1, 1]
