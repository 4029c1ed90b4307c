import os
import shutil
import time

import numpy as np
import pandas as pd
import pytest

from builders import launch, point, save, volume, write_config
from nodulelab.storage import fingerprints
from nodulelab.storage.layout import CohortFiles


def recorded(files, source, watched):
    revision = fingerprints.revision(files)
    # File times are rounded, so what was just written must lie clearly before the reading.
    time.sleep(0.02)
    fingerprints.Reading(source).record(files, revision, watched)
    return revision


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a/m.nrrd", "b/m.nrrd", "t.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name[0])
        os.utime(name, ns=(1, 1))
    return CohortFiles(tmp_path)


def test_the_revision_changes_with_the_source_files_only(files):
    seen, folder = [], files.folder
    changes = [(folder / name).touch for name in ("a/m.nrrd", "a/new.nrrd", "later.nrrd")] + [(folder / "t.csv").unlink]
    for change in changes:
        seen.append(recorded(files, "t.csv", ["t.csv", "a", "later.nrrd"]))
        (folder / "b/m.nrrd").touch()
        assert fingerprints.revision(files) == seen[-1]
        change()
    assert len({*seen, fingerprints.revision(files)}) == 5


@pytest.mark.parametrize(
    ("link", "ending", "watched"), [("masks", "", "masks/m.nrrd"), ("m.nrrd", "/m.nrrd", "m.nrrd")]
)
def test_a_link_that_is_pointed_at_a_file_of_the_same_size_and_time_is_read_again(files, link, ending, watched):
    (files.folder / link).symlink_to(f"a{ending}")
    before = recorded(files, "t.csv", [watched])
    (files.folder / link).unlink()
    (files.folder / link).symlink_to(f"b{ending}")
    assert fingerprints.revision(files) != before


@pytest.mark.parametrize("name", ["t.csv", "a/m.nrrd"])
def test_a_file_that_is_saved_while_the_cohort_is_read_is_read_again(files, name):
    reading = fingerprints.Reading("t.csv")
    time.sleep(0.02)
    (files.folder / name).write_text("corrected")
    reading.record(files, "first", ["t.csv", "a/m.nrrd"])
    assert fingerprints.revision(files) != "first"
    assert recorded(files, "t.csv", ["t.csv", "a/m.nrrd"]) == fingerprints.revision(files)


def test_results_follow_a_copys_own_files_and_the_config_without_snakemakes_folder(tmp_path):
    first, moved, copy = tmp_path / "first", tmp_path / "deeper" / "moved", tmp_path / "copy"
    rows = [{"patient_id": n, "image": f"scans/{n}.hdr", "label": n % 2, **point((5, 20, 22))} for n in range(12)]
    for number in range(12):
        save(volume(number), first / f"scans/{number}.hdr")
    pd.DataFrame(rows).to_csv(first / "t.csv", index=False)
    study = {
        "name": "s",
        "cohort": "c",
        "crop": {"size_px": 8},
        "split": {"folds": 2},
        "features": {"g": {"kind": "glrlm"}},
    }
    study["models"] = {"m": {"classifier": "logistic", "features": ["g"]}}
    cohorts = {"c": {"format": "table", "path": "t.csv"}}
    write_config(first, cohorts, study)

    def run(folder):
        output = launch(folder, "run", "crop", "split")
        crops = np.load(folder / "results/cohorts/c/crops/axial-8px-native/0.npz")["image"]
        return output, crops[0, 0], pd.read_parquet(folder / "results/studies/s/splits.parquet")

    splits = run(first)[2]
    moved.parent.mkdir()
    first.rename(moved)
    assert "Nothing to be done" in run(moved)[0]

    shutil.copytree(moved, copy, symlinks=True)
    shutil.copyfile(save(volume(99), tmp_path / "new.hdr").with_suffix(".img"), copy / "scans/0.img")
    assert (run(copy)[1] == volume(99)[5, 16:24, 18:26]).all()

    shutil.rmtree(moved / ".snakemake")
    write_config(moved, cohorts, study | {"seed": 1})
    output, crop, reseeded = run(moved)
    assert not reseeded.equals(splits)
    assert "  split " in output
    assert "  crop " not in output
    assert (crop == volume(0)[5, 16:24, 18:26]).all()

    # Results of which no record is left are made again.
    shutil.rmtree(moved / "results/provenance")
    write_config(moved, cohorts, study)
    assert run(moved)[2].equals(splits)
