import os
import re
import shutil

import pytest

from builders import ROOT, assert_same_results, execute, small_study, snakemake
from nodulelab.planning import costs
from test_config import study

needs_slurm = pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("slurmctld"), reason="needs root, and Debian's slurm-wlm, munge and iproute2"
)
# The throwaway cluster has no accounting, and no network but loopback.
RUN = (
    "timeout -s KILL 600 nodulelab run {} --profile profiles/slurm --slurm-status-command squeue --slurm-no-account "
    "--slurm-init-seconds-before-status-checks 1 --seconds-between-status-checks 1 --latency-wait 5"
)


def on_slurm(folder, arguments, succeeds=True):
    """What the run printed, and by rule what each of its jobs asked of the scheduler."""
    script = f"{RUN.format(arguments)}; status=$?; scontrol --oneliner show job >jobs.txt; exit $status"
    output = execute(folder, ROOT / "tests/with-slurm.sh", "bash", "-c", script, succeeds=succeeds)
    jobs = {}
    for line in (folder / "jobs.txt").read_text().splitlines():
        fields = dict(re.findall(r"(\S+?)=(\S*)", line))
        jobs.setdefault(re.search(r"rule_([a-z_]+?)(_wildcards|$)", fields["Comment"])[1], []).append(fields)
    return output, jobs


@needs_slurm
def test_a_study_on_slurm_gives_the_local_runs_predictions(tmp_path, undisturbed):
    jobs = on_slurm(small_study(tmp_path), "export --resources gpu=0")[1]
    assert_same_results(tmp_path, undisturbed)
    assert jobs.keys() >= {"read_cohort", "crop_shard", "train_fold", "classify_model", "export_study"}
    assert {(job["JobState"], "gpu" in job["TRES"]) for some in jobs.values() for job in some} == {("COMPLETED", False)}
    assert (jobs["read_cohort"][0]["CPUs/Task"], jobs["train_fold"][0]["CPUs/Task"]) == ("8", "1")
    # 3,000 MB would be the request for a cohort that was not yet read.
    assert jobs["crop_shard"][0]["MinMemoryNode"] == "3001M"


@needs_slurm
def test_gpu_requests_reach_the_scheduler_and_a_useless_gpu_fails_with_the_remedy(tmp_path):
    arguments = "train --retries 1 --set-resources train:slurm_partition=gpu"
    output, jobs = on_slurm(small_study(tmp_path), arguments, succeeds=False)
    assert output.count("cannot use its GPU") == 1
    assert "--resources gpu=0" in output
    first, second = jobs.pop("train_fold")
    assert (first["Partition"], first["TresPerJob"]) == ("gpu", "gres:gpu:1")
    assert int(second["MinMemoryNode"][:-1]) == pytest.approx(2 * int(first["MinMemoryNode"][:-1]), abs=1)
    assert second["TimeLimit"] > first["TimeLimit"]
    assert [job.get("TresPerJob") for some in jobs.values() for job in some] == [None] * 3


def test_every_rule_states_its_needs_and_only_networks_ask_for_a_gpu(finished):
    plan = snakemake(finished, "--dry-run", "--forceall", "--resources", "gpu=4")
    jobs = re.findall(r"rule (\w+):\n.*?resources: (.*?)\n", plan, re.DOTALL)
    assert {rule for rule, asked in jobs if not ("mem_mb=" in asked and "runtime=" in asked)} == {"all", "weights"}
    assert {rule for rule, asked in jobs if "gpu=1" in asked} == {"train_fold", "embed_fold", "predict_external"}


@pytest.mark.parametrize(("arguments", "cpu_only"), [([], "0"), (["--resources", "gpu=0"], "1")])
def test_no_gpus_means_the_cpu_and_no_word_means_any_device(undisturbed, arguments, cpu_only):
    plan = execute(undisturbed, "nodulelab", "run", "train", "--dry-run", "--forceall", *arguments)
    assert re.findall(r"cpu_only=(\d)", plan) == [cpu_only]


def test_requests_cover_what_a_job_must_hold():
    network = study("texture_svm").variants["cnn-learning_rate_0.001"]
    luna16, tenth = costs.Size(551_065, 888), costs.Size(55_107, 89)
    assert costs.of_network(luna16, network, 1, 0, False).megabytes > 2 * 551_065 * 128 * 4 / 1e6
    assert costs.of_cropping(luna16, network.crop).megabytes > 551_065 * 50 * 50 * 3 / 1e6
    assert (
        costs.of_network(luna16, network, 1, 0, True).minutes > 5 * costs.of_network(tenth, network, 1, 0, True).minutes
    )
