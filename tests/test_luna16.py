import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk

from builders import cropped, itk, point, save, volume
from nodulelab.cohorts.cohort import read_cohort
from nodulelab.cohorts.ledger import at_points
from nodulelab.guards.errors import InputError
from nodulelab.imaging.scans import nearest
from nodulelab.imaging.volumes import open_volume
from nodulelab.simulation.luna16 import write_cohort

SETTINGS = {"format": "luna16", "candidates": "candidates.csv", "negatives_per_positive": None, "seed": 0}


def write(path, last, rows):
    table = pd.DataFrame([[uid, *point(index).values(), value] for uid, index, value in rows])
    table.to_csv(path, header=["seriesuid", "coordX", "coordY", "coordZ", last], index=False)


def test_a_flipped_scan_gives_the_unflipped_patch(tmp_path):
    header = save(sitk.DICOMOrient(itk(volume()), "RAS"), tmp_path / "subset3" / "1.2.mhd")
    assert "TransformMatrix = -1 0 0 0 -1 0" in header.read_text()
    header.write_text(header.read_text().replace("-1 0 0 0 -1", "-0.99999999999999989 0 0 0 -0.99999999999999989"))
    save(volume() * 0, tmp_path / "seg-lungs-LUNA16" / "1.2.mhd")
    write(tmp_path / "candidates.csv", "class", [("1.2", (5, 19.5, 22), 1), ("1.2", (5, -20, 22), 1)])
    cohort = read_cohort(tmp_path, SETTINGS)
    assert (cropped(cohort).image[0, 0] == volume()[5, 16:24, 18:26]).all()
    assert cohort.excluded["reason"].item().startswith("candidates.csv row 3: y = 2.0 mm lies outside")
    assert "grouped by series" in cohort.notes[0]


def test_excluded_findings_take_negatives_within_five_millimetres(tmp_path):
    save(volume(), tmp_path / "a.mhd")
    rows = [("a", (5, 20, 20), 1), ("a", (5, 20, 27), 0), ("a", (5, 20, 28), 0), ("absent", (5, 20, 20), 0)]
    write(tmp_path / "candidates.csv", "class", rows)
    write(tmp_path / "annotations_excluded.csv", "diameter_mm", [("a", (5, 20, 20), -1)])
    write(tmp_path / "annotations.csv", "diameter_mm", [("a", (5, 21, 20), 20)])
    cohort = read_cohort(tmp_path, SETTINGS)
    assert cohort.nodules["nodule_id"].tolist() == ["candidate-0", "candidate-2"]
    np.testing.assert_array_equal(cohort.nodules["diameter_mm"], [20, np.nan])
    assert cohort.excluded["kind"].tolist() == ["scan not in the folder", "on an excluded finding"]


def test_negatives_are_sampled_before_a_scan_is_opened(tmp_path):
    save(volume(), tmp_path / "a.mhd")
    (tmp_path / "broken.mhd").write_text("never opened")
    write(tmp_path / "candidates.csv", "class", [("a", (5, 9, 9), 1)] + [("broken", (5, 9, 9), 0)] * 9)
    cohort = read_cohort(tmp_path, SETTINGS | {"negatives_per_positive": 0.1})
    assert cohort.excluded["kind"].tolist() == ["negative not sampled"] * 9


def test_a_missing_list_or_column_is_named(tmp_path):
    save(volume(), tmp_path / "a.mhd")
    with pytest.raises(InputError, match=r"holds no candidates\.csv"):
        read_cohort(tmp_path, SETTINGS)
    write(tmp_path / "candidates.csv", "kind", [("a", (5, 9, 9), 1)])
    with pytest.raises(InputError, match="has no column 'class'"):
        read_cohort(tmp_path, SETTINGS)


def test_the_simulated_cohort_reads_back(tmp_path):
    write_cohort(tmp_path, 4, 0)
    cohort = read_cohort(tmp_path, SETTINGS | {"negatives_per_positive": 5})
    positives = len(pd.read_csv(tmp_path / "annotations.csv"))
    assert cohort.nodules["label"].value_counts().to_dict() == {0: 5 * positives, 1: positives}
    assert cohort.nodules["patient_id"].nunique() == 4
    assert not cohort.excluded["fault"].any()
    assert cohort.nodules.query("label == 1")["centre_hu"].min() > -700


def test_every_real_header_holds_its_nodules(data, unpacked):
    headers = sorted(unpacked("luna16-tables/mhd_headers.tar.gz").glob("*/*.mhd"))
    annotations = pd.read_csv(data / "luna16-tables/annotations.csv")
    placed = flipped = 0
    for header in headers:
        reader = sitk.ImageFileReader()
        reader.SetFileName(str(header))
        reader.ReadImageInformation()
        raw = header.with_suffix(".raw")
        with raw.open("wb") as sparse:
            sparse.truncate(2 * int(np.prod(reader.GetSize())))
        scan = open_volume(header)
        raw.unlink()
        sign = np.sign(reader.GetDirection()[::4])
        flipped += sign[0] < 0
        for xyz in annotations[annotations["seriesuid"] == header.stem].iloc[:, 1:4].to_numpy():
            stored = (xyz - reader.GetOrigin()) * sign / reader.GetSpacing()
            expected = np.where(sign < 0, np.array(reader.GetSize()) - 1 - stored, stored)[::-1]
            row = at_points(scan, xyz[None])[0]
            index = [row["slice"], row["row"], row["column"]]
            np.testing.assert_allclose(index, expected, atol=0.01)
            placed += scan.contains(nearest(index))
    assert (len(headers), flipped, placed) == (888, 14, 1186)
