"""Outlines from points. The scans are simulated unless a test takes `data`."""

import nibabel
import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from benchmarks.outlines import clicked
from builders import SPACING, itk, needs_of, point, save, save_dicom, table_cohort
from nodulelab.builtin.additions import outline_summary, outlined, with_additions
from nodulelab.builtin.settings import FOLDER
from nodulelab.cohorts.cohort import read_cohort
from nodulelab.cohorts.settings import Additions, Table
from nodulelab.features import requirements
from nodulelab.guards.errors import InputError
from nodulelab.imaging.cutting import stored_masks
from nodulelab.imaging.masks import region
from nodulelab.imaging.readers import laid_together
from nodulelab.outlining import segment as command
from nodulelab.outlining.cohort import networks_for
from nodulelab.planning.plan import Plan

SHAPE, MIDDLE = (30, 90, 110), (15, 45, 55)
BY_DEFAULT = Additions(outline=None, recognise=False, scores=[])


def offsets_mm(shape=SHAPE):
    return (np.moveaxis(np.indices(shape), 0, -1) - np.array(shape) // 2) * SPACING[::-1]


def ball(diameter_mm, shape=SHAPE):
    return np.linalg.norm(offsets_mm(shape), axis=-1) <= diameter_mm / 2


def lung(solid, seed=0):
    blurred = ndimage.gaussian_filter(np.where(solid, 30.0, -860), (0.3, 0.7, 0.7))
    return (blurred + np.random.default_rng(seed).normal(0, 25, solid.shape)).astype(np.int16)


def drawn(folder, solid, index=None):
    save(lung(solid), folder / "ct.nrrd")
    index = index or np.array(solid.shape) // 2
    return with_additions(table_cohort(folder, [{"image": "ct.nrrd", **point(index)}]), BY_DEFAULT)


def as_array(mask, shape=SHAPE):
    return np.pad(mask.votes > 0, np.column_stack([mask.start, shape - mask.start - mask.votes.shape]))


def dice(one, other):
    return 2 * (one & other).sum() / (one.sum() + other.sum())


@settings(max_examples=6)
@given(st.floats(8, 30), st.tuples(st.integers(-1, 1), st.integers(-2, 2), st.integers(-2, 2)))
def test_a_ball_gets_its_outline_and_size_and_keeps_its_point(tmp_path_factory, diameter_mm, off):
    cohort = drawn(tmp_path_factory.mktemp("ball"), ball(diameter_mm), tuple(np.add(MIDDLE, off)))
    assert dice(as_array(stored_masks(cohort.locations)[0]), ball(diameter_mm)) > 0.8
    assert cohort.nodules["diameter_mm"][0] == pytest.approx(diameter_mm, abs=2.5)
    assert cohort.locations.loc[0, ["slice", "row", "column"]].tolist() == pytest.approx(np.add(MIDDLE, off))
    assert outline_summary(cohort.nodules)["drawn"] == 1


@pytest.mark.parametrize(
    "neighbour", ["vessel across the slices", "vessel within a slice", "wall above", "wall beside"]
)
def test_an_outline_stops_where_the_nodule_ends(tmp_path, neighbour):
    z, y, x = np.moveaxis(offsets_mm(), -1, 0)
    other = {
        "vessel across the slices": np.hypot(y - 2, x) < 1.6,
        "vessel within a slice": np.hypot(z, y - 2) < 1.6,
        "wall above": z > 5.5,
        "wall beside": x > 5,
    }[neighbour]
    mask = as_array(stored_masks(drawn(tmp_path, ball(12) | other).locations)[0])
    assert dice(mask, ball(12)) > 0.75
    assert not (mask & ~ball(18)).any()


@pytest.mark.parametrize(
    ("solid", "said"),
    [
        (ball(0) & False, "no nodule at its point"),
        (offsets_mm()[..., 2] < 30, "solid tissue"),
        *((ball(size, (60, 140, 180)), "wider than 45 mm") for size in (52, 65, 90)),
    ],
    ids=["lung", "tissue", "52 mm", "65 mm", "90 mm"],
)
def test_nothing_and_a_mass_get_a_reason_and_stay_in_the_cohort(tmp_path, solid, said):
    cohort = drawn(tmp_path, solid)
    (nodule,) = cohort.nodules.to_dict("records")
    assert said in nodule["outline_reason"]
    assert not nodule["has_mask"]
    assert np.isnan(nodule["diameter_mm"]) != (nodule["diameter_mm"] == 45 and "seems" in nodule["outline_reason"])
    assert outline_summary(cohort.nodules)["failed"] == 1


def test_no_class_is_outlined_in_another_way(tmp_path):
    rows = []
    for number in range(4):
        save(lung(ball(12), number), tmp_path / f"{number}.nrrd")
        rows.append({"patient_id": number, "image": f"{number}.nrrd", "label": number % 2, **point(MIDDLE)})
    save(ball(20).astype(np.uint8), tmp_path / "mask.nrrd")
    cohort = table_cohort(tmp_path, [row | {"mask": "mask.nrrd" * row["label"]} for row in rows])
    left = with_additions(cohort, BY_DEFAULT)
    assert left.nodules["has_mask"].tolist() == [False, True] * 2
    with pytest.raises(InputError, match="outline: true"):
        requirements.check_study(requirements.Table(left.nodules), [], needs_of(masks="optional"))
    redrawn = with_additions(cohort, BY_DEFAULT.model_copy(update={"outline": True})).nodules
    assert redrawn["diameter_mm"].tolist() == pytest.approx([12] * 4, abs=2)
    # Sizes that only one class has would be measured in another way too.
    sized = table_cohort(tmp_path, [row | {"diameter_mm": 30 if row["label"] else None} for row in rows])
    assert with_additions(sized, BY_DEFAULT).nodules["diameter_mm"].tolist() == pytest.approx([12] * 4, abs=2)
    sized = table_cohort(tmp_path, [row | {"diameter_mm": 30} for row in rows])
    assert with_additions(sized, BY_DEFAULT).nodules["diameter_mm"].tolist() == [30] * 4


def test_candidates_stay_points_but_masses_do_not_count_against_a_cohort(tmp_path):
    # Denser than air, which a table would refuse for its coordinates.
    save(lung(ball(12) | (offsets_mm()[..., 2] > 15)) + np.int16(130), tmp_path / "ct.nrrd")

    def with_points_in(column):
        places = [MIDDLE, *((15, 20 + 7 * row, column) for row in range(7))]
        cohort = table_cohort(tmp_path, [{"image": "ct.nrrd", **point(place)} for place in places])
        return cohort, with_additions(cohort, BY_DEFAULT)

    cohort, in_lung = with_points_in(15)
    assert in_lung.locations.equals(cohort.locations) and outline_summary(in_lung.nodules) is None
    assert "7 of 8 points" in in_lung.notes[-1]
    assert outline_summary(with_points_in(93)[1].nodules) == {"drawn": 1, "failed": 7}


@pytest.mark.parametrize(
    ("cohort", "preset", "expected"),
    [
        ({"format": "table"}, "texture_svm", None),
        ({"format": "table", "outline": False}, "best", False),
        ({"format": "patches"}, "texture_svm", False),
        ({"format": "patches"}, "best", None),
        ({"format": "luna16"}, "best", False),
        ({"format": "luna16", "outline": True}, "best", True),
    ],
)
def test_which_cohorts_are_outlined(tmp_path, cohort, preset, expected):
    study = {"name": "s", "cohort": "c", "preset": preset}
    plan = Plan({"cohorts": {"c": cohort | {"path": str(tmp_path)}}, "studies": [study]})
    assert plan.additions("c").outline is expected
    assert plan.studies["s"].builtins == []


def stored_as(form, folder):
    hu = lung(ball(14) | np.roll(ball(9), (2, 5), (1, 2)))
    if form.startswith("dicom"):
        gap = (np.arange(len(hu)) > 3) * (form == "dicom with a gap")
        save_dicom(folder / "ct", hu, depths=np.arange(len(hu)) + gap)
        return "ct", point((MIDDLE[0] + gap[-1], *MIDDLE[1:]))
    save(sitk.DICOMOrient(itk(hu), form), folder / "ct.nii.gz")
    return "ct.nii.gz", point(MIDDLE)


@pytest.mark.parametrize("form", ["LPS", "RAI", "SAR", "dicom", "dicom with a gap"])
def test_the_files_hold_the_stages_outline_on_the_scans_own_grid(tmp_path, form):
    image, place = stored_as(form, tmp_path)
    in_a_study = with_additions(table_cohort(tmp_path, [{"image": image, **place}]), BY_DEFAULT)
    table = command.segment(tmp_path / "nodules.csv", tmp_path / "out", Table())
    read_back = read_cohort(tmp_path / "out/nodules.csv", {"format": "table"})
    assert np.array_equal(*laid_together([stored_masks(each.locations)[0] for each in (in_a_study, read_back)])[1])
    assert read_back.nodules["diameter_mm"][0] == pytest.approx(in_a_study.nodules["diameter_mm"][0])
    assert table["diameter_mm"].iloc[0] == pytest.approx(in_a_study.nodules["diameter_mm"][0], abs=0.01)

    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(tmp_path / "ct") if image == "ct" else tmp_path / image
    scan, mask = sitk.ReadImage(files), sitk.ReadImage(tmp_path / "out" / table["mask"].iloc[0])
    for part in ("GetSize", "GetOrigin", "GetSpacing", "GetDirection"):
        assert getattr(mask, part)() == pytest.approx(getattr(scan, part)(), abs=1e-3)
    assert np.median(sitk.GetArrayFromImage(scan)[sitk.GetArrayFromImage(mask) > 0]) > -100


def test_a_messy_sheet_keeps_its_rows_and_the_users_corrections(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("007", "008"):
        save(lung(ball(12), int(name)), tmp_path / f"scans/{name}.nrrd")
    sheet = (
        "Our cohort\n\nPID;nodule_id;Label;X;Y;Z;Age;diameter_mm\n"
        "007;../a b;malignant;55;45;15;61,5;11\n008;=b;benign;20;20;5;70;\n009;c;benign;1;1;1;55;\n"
    )
    (tmp_path / "sheet.csv").write_text(sheet)
    (tmp_path / "config.yaml").write_text(
        "cohorts: {c: {format: table, path: sheet.csv, coordinates: voxel, "
        "columns: {patient_id: PID, image: 'scans/{PID}.nrrd'}}}\nstudies: [{name: s, cohort: c, preset: best}]"
    )
    command.main("sheet.csv", "out")
    table = pd.read_csv("out/nodules.csv", dtype=str)
    assert table["patient_id"].tolist() == ["007", "008", "009"]
    assert table["mask"].notna().tolist() == [True, False, False]
    assert "no nodule" in table["outline_reason"][1] and "does not exist" in table["outline_reason"][2]
    assert table.loc[0, ["given_diameter_mm", "Age"]].tolist() == ["11", "61.5"] and "pid" not in table
    (mask,) = (tmp_path / "out").rglob("*.nii.gz")
    assert mask.parent == tmp_path / "out/masks"

    image = nibabel.load(mask)
    nibabel.save(nibabel.Nifti1Image(ball(18).T.astype(np.uint8), image.affine), mask)
    corrected = mask.read_bytes()
    for _ in range(2):
        nodules = read_cohort(tmp_path / "out/nodules.csv", {"format": "table"}).nodules
        assert nodules["diameter_mm"][0] == pytest.approx(18, abs=1)
        assert nodules["age"].tolist() == [61.5, 70] and nodules["label"].tolist() == [1, 0]
        assert requirements.check_study(requirements.Table(nodules), [], needs_of(masks="required")).outlines
        command.main("sheet.csv", "out")
        assert mask.read_bytes() == corrected

    (tmp_path / "out/nodules.csv").write_text(edited := "patient_id,image,mask,note\n")
    for source in ("sheet.csv", "out/nodules.csv"):
        with pytest.raises(InputError, match="work of yours"):
            command.main(source, "out")
    assert (tmp_path / "out/nodules.csv").read_text() == edited


def test_a_table_without_one_readable_scan_gets_its_reasons(tmp_path):
    (tmp_path / "points.csv").write_text("patient_id,image,x,y,z\nA,gone.nii,1,2,3\n")
    table = command.segment(tmp_path / "points.csv", tmp_path / "out", Table())
    assert table["mask"].isna().all() and "gone.nii does not exist" in table["outline_reason"].item()


def test_a_known_patient_is_outlined_by_the_copy_that_never_saw_them():
    everyone = networks_for("")
    assert len(everyone) == 3 and networks_for("LIDC-IDRI-0001") == everyone
    # The remainders of the ids' CRC-32 by 3, by which training divides the patients.
    for patient, copy in {"LIDC-IDRI-0002": 0, "LIDC-IDRI-0003": 2, "LIDC-IDRI-0013": 1}.items():
        assert networks_for(patient) == [everyone[copy]]


def test_the_whole_series_are_outlined_like_the_readers(unpacked):
    folder = unpacked("lidc-scans/LIDC-IDRI-0001.tar.xz", "lidc-scans/LIDC-IDRI-0012.tar.xz")
    cohort = read_cohort(folder, {"format": "lidc"})
    agreed = cohort.nodules["n_readers"] >= 3
    found = outlined(clicked(cohort), agreed, threads=1)
    pairs = zip(*(stored_masks(each.locations[agreed]) for each in (cohort, found)), strict=True)
    scores = [dice(region(theirs, "half"), ours > 0) for theirs, ours in (laid_together(pair)[1] for pair in pairs)]
    assert len(scores) == 10 and np.mean(scores) > 0.82 and min(scores) > 0.6


def test_the_shipped_files_are_small_and_have_cards():
    assert sum(path.stat().st_size for path in FOLDER.rglob("*") if path.is_file()) < 25e6
    for name in ("outlines", "ratings", "candidates"):
        assert "LIDC-IDRI" in (FOLDER / name / "README.md").read_text()
