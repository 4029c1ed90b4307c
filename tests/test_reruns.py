"""A weekly edit costs only its own work, and gives what a first run would."""

import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from builders import launch, point, save, volume, write_config
from nodulelab.builtin.additions import with_additions
from nodulelab.cohorts.cohort import read_cohort
from nodulelab.cohorts.settings import Additions
from nodulelab.storage import earlier
from nodulelab.storage.memo import Memo, Unchanged

MINE = """
def mean(image, mask, spacing_mm):
    with open("calls.txt", "a") as calls:
        print(image.shape, file=calls)
    return {"mean": image[mask].mean(), "voxels": mask.sum()}
"""
STUDY = {
    "name": "s",
    "cohort": "own",
    "external": "other",
    "crop": {"size_px": 24},
    "split": {"scheme": "holdout", "test": 0.3, "validation": 0.3},
    "features": {"mine": {"kind": "mine.py:mean"}, "age": {"kind": "columns", "columns": ["age"]}},
    "networks": {"cnn": {"architecture": "three_block", "maps": 4, "epochs": 2, "channels": "grey+lbp"}},
    "models": {
        "stable": {
            "classifier": "naive_bayes",
            "features": ["mine"],
            "steps": [{"step": "stability", "min_icc": 0.1}],
        },
        "aged": {"classifier": "naive_bayes", "features": ["cnn", "age"]},
    },
    "primary": "stable",
}


def patient(folder, number):
    """A ball in lung, the larger the more likely malignant."""
    distance = np.linalg.norm(np.indices((12, 40, 44)) - np.reshape([5, 20, 22], (3, 1, 1, 1)), axis=0)
    ball = distance <= 2.5 + number % 5 / 2 + number % 2
    save(np.where(ball, -5 * number, -800).astype(np.int16) + volume(number) // 5, folder / f"scans/{number}.mha")
    save(ball.astype(np.uint8), folder / f"scans/{number}m.mha")
    files = {"image": f"scans/{number}.mha", "mask": f"scans/{number}m.mha"}
    return {"patient_id": f"P{number}", **files, "label": number % 2, "age": 50 + number % 7}


def spoil(paths):
    """The files keep their size and time, so only reading them would show it."""
    for path in paths:
        status = path.stat()
        path.write_bytes(b"?" * status.st_size)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def results(folder):
    tables = (path for path in (folder / "results").glob("[cs][ot]*/**/*.parquet") if path.stem != "locations")
    return {path.relative_to(folder): pd.read_parquet(path) for path in tables}


def test_edits_of_the_sheet_redo_only_their_own_work(tmp_path):
    own, other = ([patient(tmp_path, number) for number in some] for some in (range(24), range(30, 36)))
    (tmp_path / "mine.py").write_text(MINE)
    calls, logs = tmp_path / "calls.txt", tmp_path / "results/logs"

    def run(study, *arguments):
        """How many nodules were measured beside the trial's, and which networks and classifiers were fitted."""
        for name, rows in (("own", own), ("other", other)):
            pd.DataFrame(rows).to_csv(tmp_path / f"{name}.csv", index=False)
        cohorts = {name: {"format": "table", "path": f"{name}.csv", "shards": 2} for name in ("own", "other")}
        write_config(tmp_path, cohorts, study)
        calls.write_text("")
        shutil.rmtree(logs, ignore_errors=True)
        launch(tmp_path, "run", *arguments)
        fitted = [path for path in logs.rglob("*.log") if re.search(r"^(epoch|fit) \d", path.read_text(), re.M)]
        names = {path.relative_to(logs).parts[2].removesuffix(".log") for path in fitted}
        return len(calls.read_text().splitlines()) - 1, names - {"size", "acquisition"}

    # Each of the study's nodules is measured under its mask and four perturbed ones.
    assert run(STUDY) == (24 * 5 + 6, {"cnn", "stable", "aged"})
    assert not (tmp_path / earlier.EARLIER).exists()

    shutil.copytree(tmp_path / "scans", tmp_path / "whole")
    spoil((tmp_path / "scans").iterdir())
    own[3]["age"], other[0]["age"] = 90, 20
    own.reverse()
    more = STUDY | {"models": STUDY["models"] | {"new": {"classifier": "knn", "features": ["mine"], "n_neighbors": 3}}}
    assert run(more) == (0, {"aged", "new"})
    shutil.copytree(tmp_path / "whole", tmp_path / "scans", dirs_exist_ok=True)

    # A run that fails on a bad sheet costs nothing that was known.
    pd.DataFrame(own).drop(columns="image").to_csv(tmp_path / "own.csv")
    launch(tmp_path, "run", succeeds=False)
    own[5:6] = [patient(tmp_path, 40), patient(tmp_path, 41)]
    other.append(patient(tmp_path, 42))
    assert run(more) == (2 * 5 + 1, {"cnn", "stable", "aged", "new"})

    taken_over = results(tmp_path)
    assert run(more, "--forceall")[0] == 25 * 5 + 7
    afresh = results(tmp_path)
    assert len(afresh) > 50
    for name, table in afresh.items():
        # A network's sums differ in their last digits with the other images of a batch.
        pd.testing.assert_frame_equal(taken_over[name], table, check_exact="external" not in name.parts, obj=str(name))


@pytest.fixture
def runs(tmp_path, monkeypatch):
    """Calls a job's work with its memo, as one run after another would."""
    monkeypatch.chdir(tmp_path)

    def run(work, outputs=(), code=""):
        earlier.offer(forced=False)
        found = work(memo := Memo(earlier.MEMOS / "job.memo", code, None, outputs))
        memo.save()
        earlier.withdraw()
        return found

    return run


def test_outlines_and_faults_are_taken_over_under_the_rows_new_numbers(tmp_path, runs):
    rows = [patient(tmp_path, number) | {"mask": "", **point((5, 20, 22))} for number in range(3)]
    rows[1] |= {"z": 500}

    def read(memo):
        pd.DataFrame(rows).to_csv("t.csv", index=False)
        cohort = read_cohort(tmp_path / "t.csv", {"format": "table"}, memo=memo)
        return with_additions(cohort, Additions(outline=True, recognise=True, scores=["builtin:ratings"]))

    first = runs(read)
    spoil((tmp_path / "scans").iterdir())
    rows.insert(0, patient(tmp_path, 3) | {"mask": "", **point((5, 20, 22))})
    second = runs(read)
    assert first.nodules["has_mask"].all()
    pd.testing.assert_frame_equal(second.nodules[1:].reset_index(drop=True), first.nodules)
    assert second.locations["mask_votes"].tolist()[1:] == first.locations["mask_votes"].tolist()
    assert [each.excluded["reason"].item()[:20] for each in (first, second)] == [
        f"t.csv row {number}: z = 500" for number in (3, 4)
    ]


def test_a_corrected_point_or_replaced_mask_is_read_again(tmp_path, runs):
    rows = [patient(tmp_path, 0), patient(tmp_path, 1) | {"mask": "", **point((5, 20, 22))}]

    def read(memo):
        pd.DataFrame(rows).to_csv("t.csv", index=False)
        return read_cohort(tmp_path / "t.csv", {"format": "table"}, memo=memo).locations

    first = runs(read)
    shutil.copyfile("scans/1m.mha", "scans/0m.mha")
    rows[1] |= point((5, 21, 22))
    second = runs(read)
    assert second["diameter_mm"][0] > first["diameter_mm"][0]
    assert second["row"][1] == pytest.approx(21)


@given(st.lists(st.lists(st.integers(0, 12), unique=True, min_size=1), min_size=2, max_size=4))
def test_only_new_keys_are_computed_and_dropped_ones_are_forgotten(runs, sheets):
    shutil.rmtree("results", ignore_errors=True)
    output, known = "results/out.npz", set()
    for numbers in sheets:
        ids, asked = np.array([f"n{number}" for number in numbers]), []
        keys = pd.Series(numbers, ids).astype(str)

        def squares(rows, ids=ids, numbers=numbers, asked=asked):
            asked.append(set(np.array(numbers)[rows]))
            return {"nodule_id": ids[rows], "square": np.array(numbers)[rows] ** 2}

        def work(memo, keys=keys, squares=squares):
            table = memo.table("table", keys, lambda rows: pd.DataFrame(squares(rows)))
            values = memo.values("values", keys.tolist(), lambda rows: squares(rows)["square"])
            earlier.RESULTS.mkdir(exist_ok=True)
            (earlier.RESULTS / "out.npz").unlink(missing_ok=True)
            try:
                np.savez(output, **memo.arrays("arrays", keys, squares))
            except Unchanged:
                assert not asked  # noqa: B023
            return table, values

        table, values = runs(work, [output])
        expected = [number * number for number in numbers]
        assert table["square"].tolist() == values == np.load(output)["square"].tolist() == expected
        assert table["nodule_id"].tolist() == np.load(output)["nodule_id"].tolist() == ids.tolist()
        assert asked == [set(numbers) - known] * 3 * bool(set(numbers) - known)
        known = set(numbers)


def test_other_code_or_a_damaged_memo_takes_nothing_over(runs):
    def stored(value, code):
        return runs(lambda memo: memo.values("what", ["key"], lambda _: [value]), code=code)

    assert stored(b"\xff", "old") == stored(2, "old") == [b"\xff"]
    assert stored(3, "new") == [3]
    (earlier.MEMOS / "job.memo").write_text("half")
    assert stored(4, "new") == [4]
