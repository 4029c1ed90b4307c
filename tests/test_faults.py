import os
import shutil
import signal
import subprocess
import time

import numpy as np
import pandas as pd
import pytest

from builders import (
    HOST,
    assert_same_results,
    execute,
    host_variables,
    launch,
    point,
    save,
    save_dicom,
    save_patches,
    small_study,
    volume,
    write_config,
)
from nodulelab.launcher.environments import building
from nodulelab.simulation import lidc


def start(folder, *arguments):
    with (folder / "output.txt").open("a") as output:
        command = [HOST / "nodulelab", "run", "export", *arguments]
        return subprocess.Popen(
            command, cwd=folder, env=host_variables(), stdout=output, stderr=output, start_new_session=True
        )


def wait_for_job(process, folder, stage):
    """A job opens its log just before it works."""
    while not (logs := list((folder / "results/logs" / stage).rglob("*.log"))):
        assert process.poll() is None, (folder / "output.txt").read_text()[-3000:]
        time.sleep(0.002)
    return logs[0]


def log_times(folder):
    return {path: path.stat().st_mtime_ns for path in (folder / "results/logs").rglob("*.log")}


def test_a_run_killed_three_times_on_one_core_ends_as_an_undisturbed_one_on_two(tmp_path, undisturbed):
    folder, finished = small_study(tmp_path), {}
    for stage, kill, output in (
        ("crop", os.killpg, "cohorts/discs/crops/axial-32px-native/0.npz"),
        # Only Snakemake dies here, and its job goes on.
        ("train", os.kill, None),
        ("export", os.killpg, "studies/s/exported.json"),
    ):
        process = start(folder, "--cores", "1")
        interrupted = wait_for_job(process, folder, stage)
        kill(process.pid, signal.SIGKILL)
        process.wait()
        if output:
            (folder / "results" / output).parent.mkdir(parents=True, exist_ok=True)
            (folder / "results" / output).write_text("half")
        finished = {path: when for path, when in log_times(folder).items() if path != interrupted} | finished
    launch(folder, "run", "export", "--cores", "1")
    assert_same_results(folder, undisturbed)
    assert len(finished) >= 10
    assert finished.items() <= log_times(folder).items()


def test_a_second_run_in_the_folder_waits_and_repeats_nothing(tmp_path, undisturbed):
    folder = small_study(tmp_path)
    runs = [start(folder), start(folder)]
    assert [run.wait(300) for run in runs] == [0, 0]
    output = (folder / "output.txt").read_text()
    assert output.count("waiting for another run") == output.count("Running ") == output.count("Nothing to be") == 1
    assert_same_results(folder, undisturbed)


def test_runs_in_different_folders_take_turns_only_for_the_environments(tmp_path):
    folder = small_study(tmp_path)
    with building():
        process = start(folder)
        while "prepares the environments" not in (folder / "output.txt").read_text():
            assert process.poll() is None
            time.sleep(0.05)
        assert not (folder / "results").exists()
    wait_for_job(process, folder, "cohort")
    lock = building()
    free = lock.try_to_acquire()
    lock.release()
    os.killpg(process.pid, signal.SIGKILL)
    assert free
    assert process.wait() == -signal.SIGKILL


def test_a_full_disk_is_named_and_the_next_run_finishes(tmp_path, undisturbed):
    private = ["unshare", "--mount", "--map-root-user"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"], check=False).returncode:
        pytest.skip("needs unshare, to mount a small disk")
    folder = small_study(tmp_path)
    (folder / "results").mkdir()
    # Room for the crops, but not for the network's weights as well.
    script = "mount -t tmpfs -o size=700k none results && { nodulelab run export; cp -a results kept; }"
    output = execute(folder, *private, "bash", "-c", script)
    assert "The disk or your quota is full" in output
    assert not list(folder.glob("kept/studies/s/networks/*/*/*.safetensors"))
    (folder / "kept").replace(folder / "results")
    assert "rule crop_shard" not in launch(folder, "run", "export", "--verbose")
    assert_same_results(folder, undisturbed)


def test_nothing_from_a_truncated_file_outlives_its_repair(tmp_path):
    names = ["dicom", "a.mhd", "a.nii.gz", *(f"{number}.nrrd" for number in range(17))]
    slices = save_dicom(tmp_path / "dicom", volume(99))
    for seed, name in enumerate(names[1:]):
        save(volume(seed), tmp_path / name)
    rows = [{"patient_id": name, "image": name, "label": 1, **point((5, 20, 22))} for name in names]
    pd.DataFrame(rows).to_csv(tmp_path / "t.csv", index=False)
    lidc.write_cohort(tmp_path / "lidc", 3, 0)
    save_patches(tmp_path / "patches", 3)
    cohorts = {name: {"format": name, "path": name, "shards": 1} for name in ("lidc", "patches")}
    cohorts["table"] = {"format": "table", "path": "t.csv", "outline": False}
    write_config(tmp_path, cohorts, *({"name": name, "cohort": name, "preset": "texture_svm"} for name in cohorts))

    def crops():
        return {path.parts[-4]: dict(np.load(path)) for path in tmp_path.glob("results/cohorts/*/crops/*/0.npz")}

    launch(tmp_path, "run", "crop")
    clean = crops()
    files = [slices[5], next(tmp_path.glob("lidc/**/*.xml"))]
    files += [tmp_path / name for name in ("a.raw", "a.nii.gz", "patches/patches.npz")]
    whole = {path: path.read_bytes() for path in files}
    for path, content in whole.items():
        path.write_bytes(content[: len(content) // 2])
    output = launch(tmp_path, "run", "crop", "--keep-going", succeeds=False)
    assert [path.name for path in files if path.name not in output] == []
    assert "Traceback" not in output
    assert not (tmp_path / "results/cohorts/patches/nodules.parquet").exists()
    np.testing.assert_array_equal(crops()["table"]["image"], clean["table"]["image"][3:])
    assert set(crops()["lidc"]["nodule_id"]) < set(clean["lidc"]["nodule_id"])

    for path, content in whole.items():
        path.write_bytes(content)
    launch(tmp_path, "run", "crop")
    np.testing.assert_equal(crops(), clean)
