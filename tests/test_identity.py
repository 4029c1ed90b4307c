import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from builders import point, save, save_dicom, save_patches, table_cohort, volume, write_patches
from nodulelab.cohorts import table as table_format
from nodulelab.cohorts.cohort import read_cohort
from nodulelab.cohorts.identity import header_digests, identity_problems, overlap_problems
from nodulelab.cohorts.names import id_key
from nodulelab.guards.errors import InputError

MASK = np.zeros(volume().shape, np.uint8)
MASK[4:7, 17:24, 20:25] = 1
PLAIN = np.where(MASK, 40, -800).astype(np.int16)


def placed(headers, scans=None):
    """Rows as the readers place them, from each patient's DICOM PatientID."""
    rows = pd.DataFrame({"patient_id": list(headers), "header_patient_id": list(headers.values()), "digest": ""})
    rows = rows.assign(nodule_id=rows["patient_id"] + "_1", where=[f"t.csv row {n + 2}" for n in rows.index])
    return rows.assign(scan_id=scans or rows["nodule_id"], header_digest=header_digests(rows))


@pytest.mark.parametrize("label", [0, 1])
@pytest.mark.parametrize(("image", "mask"), [("a.nrrd", "m.nrrd"), ("copy.nii.gz", "m255.mha")])
def test_one_image_and_mask_in_two_rows(tmp_path, label, image, mask):
    for name, array in {"a.nrrd": volume(), "copy.nii.gz": volume(), "m.nrrd": MASK, "m255.mha": MASK * 255}.items():
        save(array, tmp_path / name)
    rows = [{"image": "a.nrrd", "mask": "m.nrrd"}, {"image": image, "mask": mask, "label": label}]
    with pytest.raises(InputError, match=r"row 2 and nodules\.csv row 3 have the same image and mask") as error:
        table_cohort(tmp_path, rows)
    assert ("different labels" in str(error.value)) == (label == 0)


def test_other_outlines_and_other_scans_are_other_nodules(tmp_path):
    for name, array in {"a": PLAIN, "b": PLAIN, "m": MASK, "n": MASK * (np.arange(44) != 20)}.items():
        save(array, tmp_path / f"{name}.nrrd")
    rows = [{"image": f"{image}.nrrd", "mask": f"{mask}.nrrd"} for image, mask in ("am", "an", "bm")]
    assert len(table_cohort(tmp_path, rows).nodules) == 3


@pytest.mark.parametrize(
    ("column", "label", "refused"), [(9, 1, True), (9.2, 0, True), (9.2, 1, False), (12, 0, False)]
)
def test_two_points_may_share_a_voxel_but_not_with_two_labels(tmp_path, column, label, refused):
    save(volume(), tmp_path / "a.nrrd")
    rows = [{"image": "a.nrrd", **point((5, 9, 9))}, {"image": "a.nrrd", **point((5, 9, column)), "label": label}]
    if refused:
        with pytest.raises(InputError, match="have the same image and point"):
            table_cohort(tmp_path, rows)
    else:
        assert table_cohort(tmp_path, rows).nodules["label"].tolist() == [1, label]


@pytest.mark.parametrize("with_masks", [False, True])
def test_the_same_patch_twice(tmp_path, with_masks):
    table = save_patches(tmp_path, 2)
    arrays = dict(np.load(tmp_path / "patches.npz"))
    write_patches(tmp_path, table, arrays["image"][[0, 0, 2, 3]], arrays["mask"] if with_masks else None)
    with pytest.raises(InputError, match=r"row 2 and nodules\.csv row 3 have the same patch"):
        read_cohort(tmp_path, {"format": "patches"})


@pytest.mark.parametrize("other", ["link/a.nrrd", "scans/../scans/a.nrrd", "hard.nrrd", "link/dicom"])
def test_an_image_without_noise_is_known_by_its_file(tmp_path, other):
    (tmp_path / "hard.nrrd").hardlink_to(save(PLAIN, tmp_path / "scans/a.nrrd"))
    save_dicom(tmp_path / "scans/dicom", PLAIN)
    (tmp_path / "link").symlink_to("scans")
    images = {"A": "scans/dicom" if "dicom" in other else "scans/a.nrrd", "B": other}
    rows = [{"patient_id": patient, "image": image, **point((5, 20, 22))} for patient, image in images.items()]
    with pytest.raises(InputError, match="same image is listed under different patients"):
        table_cohort(tmp_path, rows)


@pytest.mark.parametrize(
    "twin", ["zoé 1", "Zoé1", "Zoé\u00a0 1", "Zo\u200bé 1", "Zoe\u0301 1", "Zoé \uff11", "Z\xadoé 1"]
)
def test_ids_that_look_alike(tmp_path, twin):
    (tmp_path / "t.csv").write_text(f"patient_id,label\nZoé 1,0\n{twin},1\n")
    with pytest.raises(InputError, match=r"row 2\) and .*row 3\) differ only in case, spacing or characters"):
        read_cohort(tmp_path / "t.csv", {"format": "features"})
    assert "shares 1 patient ids" in overlap_problems(placed({"Zoé 1": ""}), placed({twin: ""}))[0]


def test_what_cannot_be_seen_around_an_id_is_no_part_of_it(tmp_path):
    (tmp_path / "t.csv").write_text("patient_id,label\nP1,0\n\ufeffP1\u200b\u00a0,1\n")
    assert read_cohort(tmp_path / "t.csv", {"format": "features"}).nodules["nodule_id"].tolist() == ["P1_1", "P1_2"]


@given(st.text("aÉü-07ß", min_size=1), st.sampled_from(["\u200d", "\ufe0f", " ", "\t"]), st.integers(0, 9))
def test_an_ids_key_ignores_only_what_a_reader_would(name, unseen, place):
    assert id_key(unicodedata.normalize("NFD", name[:place] + unseen + name[place:].upper())) == id_key(name)
    assert id_key(f"0{name}") != id_key(name)


OTHERS = {f"Q{number}": f"7700{number}" for number in range(6)}


@pytest.mark.parametrize(
    "headers",
    [
        {"000100": "000100", "100": "000100"},
        {"000100": "000100", "100": "000100"} | OTHERS,
        {"A": "MRN 4711", "B": "mrn4711"} | OTHERS,
        {"A": "4711", "B": "4711", "C": ""},
    ],
)
def test_one_dicom_patient_under_two_ids(headers):
    first, second, *_ = headers
    (problem,) = identity_problems(placed(headers))
    assert f"'{first}' (t.csv row 2) and '{second}' (t.csv row 3) have the same DICOM PatientID" in problem


@pytest.mark.parametrize(
    "headers",
    [
        {"007": "", "7": ""},
        {"007": "007", "7": "7"},
        {"P1": "P1", "P2": "P1"},
        dict.fromkeys(["007", "7", "8"], "STUDY-X"),
        dict.fromkeys("ABCD", "STUDY-X") | OTHERS,
        dict.fromkeys("AB", "Anonymous") | OTHERS,
        dict.fromkeys("AB", "000000") | OTHERS,
    ],
)
def test_an_id_from_anonymisation_is_no_evidence(headers):
    assert identity_problems(placed(headers)) == []


def test_one_series_under_two_patients():
    rows = placed(dict.fromkeys("ABC", ""), ["1.2.840.1.5", "1.2.840.1.5", "1.2.840.1.6"])
    assert "have the same series, '1.2.840.1.5'" in identity_problems(rows)[0]


@pytest.mark.parametrize(
    ("training", "external", "shared"),
    [
        (OTHERS, {"E1": "77003", "E2": "88001"}, True),
        (OTHERS, {"77003": ""}, True),
        ({"77003": ""}, OTHERS, True),
        ({"01": "01", "02": "02"}, {"1": "01", "2": "02"}, True),
        ({"A": "ANON001", "B": "ANON002"}, {"C": "ANON001", "D": "ANON002"}, False),
        (dict.fromkeys("AB", "STUDY-X"), dict.fromkeys("CD", "STUDY-X"), False),
        ({"A": "anonymous"}, {"B": "anonymous"}, False),
        ({"007": ""}, {"7": ""}, False),
    ],
)
def test_an_external_cohort_is_told_by_its_headers(training, external, shared):
    stored = [placed(headers).drop(columns=["header_patient_id", "where"]) for headers in (training, external)]
    assert ["DICOM PatientIDs" in problem for problem in overlap_problems(*stored)] == [True] * shared


@pytest.mark.parametrize(
    ("scan", "shared"),
    [
        ("scans/1.nii.gz", False),
        ("a.nrrd", False),
        ("../ct/a", False),
        ("3", False),
        ("/a.nrrd", True),
        ("1.2.3", True),
    ],
)
def test_a_scans_id_is_evidence_only_if_it_means_the_same_everywhere(scan, shared):
    assert len(overlap_problems(placed({"A": ""}, [scan]), placed({"B": ""}, [scan]))) == shared


def test_the_headers_id_is_checked_and_never_stored(tmp_path, monkeypatch):
    def with_headers(*arguments, read=table_format.read):
        ledger = read(*arguments)
        for row in ledger.nodules:
            row["header_patient_id"] = "MRN4711" if row["patient_id"] in "ab" else "MRN4712"
        return ledger

    monkeypatch.setattr(table_format, "read", with_headers)
    rows = [
        {"patient_id": name, "image": save(volume(seed), tmp_path / f"{name}.nrrd").name, **point((5, 9, 9))}
        for seed, name in enumerate("abc")
    ]
    with pytest.raises(InputError, match="same DICOM PatientID, 'MRN4711'"):
        table_cohort(tmp_path, rows)
    training, external = table_cohort(tmp_path, rows[1:]).nodules, table_cohort(tmp_path, rows[:1]).nodules
    assert "mrn47" not in training.to_csv().lower()
    assert "shares 1 DICOM PatientIDs" in overlap_problems(training, external)[0]


@pytest.mark.parametrize(("name", "count"), [("lidc-patches", 2085), ("luna16-patches", 6512)])
def test_the_real_patches_lose_nothing(data, name, count):
    assert len(read_cohort(data / name, {"format": "patches"}).nodules) == count
