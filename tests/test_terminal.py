import logging
import os
import pty
import re
import shutil
import signal
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from builders import HOST, ROOT, execute, host_variables, launch, planned, save_dicom, volume
from nodulelab.launcher import ending
from nodulelab.launcher.progress import START_UP_S, Job, Progress, duration
from nodulelab.launcher.stages import STAGES
from nodulelab.runtime import logs


@pytest.fixture
def copy(undisturbed, tmp_path):
    return shutil.copytree(undisturbed, tmp_path / "copy", symlinks=True)


def test_every_rule_belongs_to_one_stage_and_every_stage_is_a_documented_target(tmp_path):
    text = "".join(path.read_text() for path in ROOT.glob("rules/*.smk"))
    defined = re.findall(r"^(?:rule|checkpoint) (\w+):", text, re.MULTILINE)
    listed = [*STAGES, *{rule for stage in STAGES.values() for rule in stage.rules}]
    assert sorted(defined) == sorted(listed), "launcher/stages.py must list each rule"
    manual, printed = (ROOT / "docs/running.md").read_text(), launch(tmp_path, "run", "--help")
    assert [name for name in STAGES if f"| `{name}` |" not in manual or f"\n  {name} " not in printed] == []
    assert len(printed.splitlines()) < 45


def test_a_stage_stands_for_its_rules_and_a_rules_own_name_beats_it(undisturbed):
    resources = ["split:mem_mb=77", "split:runtime=5", "check_study:mem_mb=99"]
    options = ["--forcerun", "split", "--set-threads", "split=2", "--cores", "2", "--set-resources", *resources]
    plan = launch(undisturbed, "run", "split", "--dry-run", *options)
    jobs = dict(re.findall(r"rule (\w+):\n(.*?resources: .*?)\n", plan, re.DOTALL))
    assert jobs.keys() == {"split", "split_study", "check_study"}
    assert re.findall(r"mem_mb=(\d+)", jobs["split_study"] + jobs["check_study"]) == ["77", "99"]
    assert all("threads: 2" in jobs[rule] and "runtime=5" in jobs[rule] for rule in ("split_study", "check_study"))
    assert plan.endswith("Jobs that would run, by stage: split 2.\n")
    assert "Did you mean 'quality'?" in launch(undisturbed, "run", "qualty", succeeds=False)


def test_released_rule_names_still_force_their_jobs(finished):
    assert planned(finished, "train", "--forcerun", "train_fold").keys() == {"train", "train_fold"}


def test_plain_snakemake_is_quiet_and_keeps_the_full_log(finished):
    output = (finished / "output.txt").read_text()
    assert len(output[: output.index("Finished after")].splitlines()) < 32
    assert not re.search(r"\.py\b|jobid|\x1b", output)
    assert "Quality control: results/cohorts/discs/quality.html" in output
    full = (finished / re.search(r"Full log.*: (.*)", output)[1]).read_text()
    assert "rule train_fold:" in full
    assert re.search(r"\[train_fold .*\] epoch \d+/", full)


def test_a_failed_rerun_names_its_cause_once_and_leaves_no_current_page(copy):
    study, table = copy / "results/studies/s", copy / "discs/nodules.csv"
    printed = execute(copy, "python", "-c", "import nodulelab; nodulelab.run()")
    assert len(printed.splitlines()) <= 40
    assert re.search(r"(?s)  report +done after.*Study s\n.*AUC.*\nReport: results/studies/s/report.html\n$", printed)

    report, good = (study / "report.html").read_bytes(), table.read_text()
    table.write_text(good.replace("spacing_mm", "spacing"))
    output = launch(copy, "run", "--retries", "1", succeeds=False)
    assert output.count("has no column 'spacing_mm'") == 1
    assert "has no column 'spacing_mm'" in output.splitlines()[-1]
    assert "Study s is not up to date" in output
    assert not re.search("Report:|Traceback|Error in rule", output)
    assert not (study / "report.html").exists()
    assert (study / "report.outdated.html").read_bytes() == report

    raised = execute(copy, "python", "-c", "import nodulelab; nodulelab.run('.', 'cohort')", succeeds=False)
    assert raised.count("has no column 'spacing_mm'") == 1
    assert "InputError: discs/nodules.csv has no column" in raised
    table.write_text(good)
    assert launch(copy, "run", "quality").endswith("Quality control: results/cohorts/discs/quality.html\n")
    assert [path.name for path in copy.glob("results/cohorts/discs/*.html")] == ["quality.html"]


def test_a_terminal_is_redrawn_in_place_and_ctrl_c_ends_without_an_error(copy):
    ours, theirs = pty.openpty()
    command = [HOST / "nodulelab", "run", "export", "--forcerun", "train"]
    variables = host_variables() | {"TERM": "xterm"}
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    # Tests that were started in the background would pass on their deafness to Ctrl-C.
    options = {"start_new_session": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command, cwd=copy, env=variables, **options, **streams) as process:
        os.close(theirs)
        shown = b""
        while shown.count(b" left") < 2:
            shown += os.read(ours, 4096)
        os.killpg(process.pid, signal.SIGINT)
        while b"Full log" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert process.returncode
    assert re.search(r"  train +[█·]{20} +0/1  s cnn", shown.decode())
    assert re.search(r"\x1b\[6A\x1b\[J", shown.decode())
    assert "Interrupted after" in shown.decode()
    assert not re.search("Traceback|failed|stopped", shown.decode())


def folds(tmp_path, count):
    progress = Progress(began=0)
    progress.jobs = [Job("train_fold", {"study": "s", "fold": str(n)}, tmp_path / f"{n}.log") for n in range(count)]
    return progress, progress.jobs


def test_the_time_left_follows_finished_jobs_and_the_number_side_by_side(tmp_path):
    progress, jobs = folds(tmp_path, 6)
    for job in jobs[:2]:
        progress.start(job, 0)
    assert progress.left(1).is_floor
    jobs[0].ended = jobs[1].ended = 100
    for job in jobs[2:4]:
        progress.start(job, 100)
    assert progress.left(130) == (170, False)
    assert progress.summary(130) == "2 of 6 jobs in 2 min 10 s; about 3 min left"


def test_the_time_left_follows_a_running_jobs_epochs_and_an_earlier_run(tmp_path):
    (tmp_path / "1.log").write_text(logs.DONE % (50, 1, 50))
    progress, jobs = folds(tmp_path, 2)
    progress.jobs = jobs[1:]
    assert progress.left(0) == (50 + START_UP_S, False)
    progress.start(jobs[1], 1000)
    jobs[1].log.write_text("epoch 2/20: loss 0.7\nepoch 5/20: loss 0.6\n")
    os.utime(jobs[1].log, (0, 1060 + START_UP_S))
    assert progress.left(1060 + START_UP_S) == (180, False)
    assert "█████·" in progress.rows(1070)[0]


@given(st.integers(0, 3599))
def test_a_duration_reads_back(seconds):
    parts = re.findall(r"(\d+) (min|s)", duration(seconds))
    assert sum(int(amount) * (60 if unit == "min" else 1) for amount, unit in parts) == seconds


def test_warnings_are_found_whole_among_a_logs_other_lines(tmp_path):
    entries = [(logging.INFO, "a"), (logging.WARNING, "Left out:\n  - row 3\nrow 4"), (logging.INFO, "b")]
    lines = [logs.Marked().format(logging.makeLogRecord({"levelno": level, "msg": text})) for level, text in entries]
    (tmp_path / "a.log").write_text("\n".join(lines))
    assert logs.warnings(tmp_path / "a.log") == ["Left out:\n  - row 3\n  row 4"]


def test_jobs_that_died_without_a_word_get_one_cause_of_each_kind(tmp_path):
    jobs = folds(tmp_path, 3)[1]
    killed = "Command 'source activate /a/b; python x.py' died with <Signals.SIGKILL: 9>."
    crashed = "Command 'source activate /a/b; python y.py' returned non-zero exit status 1."
    output = 'Traceback (most recent call last):\n  File "y.py", line 1\nImportError: no torch\nError in rule x\n'
    first, second = ending.causes(zip(jobs, [killed, killed, crashed], strict=True), output)
    assert "in the stage train" in first
    assert "lack of memory" in first
    assert second.endswith("ImportError: no torch")
    (full,) = ending.causes([(jobs[1], crashed)], f"{output}[train_fold s 1] Stopped: The disk is full.\n")
    assert full.endswith(":\nThe disk is full.")


def test_predict_on_a_bare_dicom_folder_says_what_it_needs(undisturbed, tmp_path):
    save_dicom(tmp_path / "ct", volume())
    said = launch(tmp_path, "predict", undisturbed / "results/studies/s/models/joined", "ct", succeeds=False)
    assert "patient_id,image,x,y,z\n  P1,ct," in said
    assert not (tmp_path / "scores.csv").exists()
