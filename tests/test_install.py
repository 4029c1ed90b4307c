"""Installs as a stranger would: outside the checkout, in odd paths, with no conda and an empty cache."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from platformdirs import user_cache_path
from sklearn.metrics import roc_auc_score

from builders import HOST, ROOT, commands, execute, save
from nodulelab.launcher.environments import CONDA_VERSION


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    """A repository of the working tree, and the variables of a user who never had nodulelab."""
    folder = tmp_path_factory.mktemp("stranger")
    for name in execute(ROOT, "git", "ls-files", "--cached", "--others", "--exclude-standard").splitlines():
        if (ROOT / name).is_file():
            (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / "source" / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Working tree"]):
        execute(folder / "source", *git, *words)
    plain = [entry for entry in os.environ["PATH"].split(os.pathsep) if not Path(entry, "conda").exists()]
    variables = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"} | {
        "PATH": os.pathsep.join(plain),
        "XDG_CACHE_HOME": str(folder / "cache"),
        # Only spares downloading the same packages again.
        "CONDA_PKGS_DIRS": str(user_cache_path("nodulelab") / f"conda-{CONDA_VERSION}" / "pkgs"),
    }
    yield folder / "source", variables
    shutil.rmtree(folder / "cache", ignore_errors=True)


def installed(folder, requirement, variables):
    """A function that runs commands in an empty folder, with a new environment on the PATH."""
    environment, work = folder / "mon environnement é", folder / "mes études à moi"
    work.mkdir()
    execute(folder, HOST / "python", "-m", "venv", environment)
    execute(folder, environment / "bin/python", "-m", "pip", "install", requirement)
    variables = variables | {"PATH": f"{environment / 'bin'}{os.pathsep}{variables['PATH']}"}
    return work, lambda *words: execute(work, *words, environment=variables)


def fill_tables(folder):
    """Balls in noisy lung, the larger ones malignant: 30 patients to learn from, and 10 new ones."""
    rng, rows = np.random.default_rng(0), []
    for number in range(40):
        ball = (
            rng.uniform(2, 3) + 2 * (number % 2) > np.linalg.norm(np.indices((12, 24, 24)).T - [6, 12, 12], axis=-1).T
        )
        save(
            (np.where(ball, 30, -850) + rng.normal(0, 40, ball.shape)).astype(np.int16),
            folder / f"scans/{number}.nii.gz",
        )
        save(ball.astype(np.uint8), folder / f"masks/{number}.nrrd")
        rows.append([f"P{number}", f"scans/{number}.nii.gz", f"masks/{number}.nrrd", number % 2])
    table = pd.DataFrame(rows, columns=["patient_id", "image", "mask", "label"])
    table[:30].to_csv(folder / "nodules.csv", index=False)
    table[30:].drop(columns="label").to_csv(folder / "new.csv", index=False)


def assert_scored(folder):
    assert roc_auc_score([0, 1] * 5, pd.read_csv(folder / "scores.csv")["score"]) > 0.9
    (folder / "scores.csv").unlink()


def test_the_manuals_commands_work_from_a_wheel(stranger, tmp_path):
    source, variables = stranger
    execute(tmp_path, HOST / "pip", "wheel", "--no-deps", source)
    work, run = installed(tmp_path, next(tmp_path.glob("nodulelab-*.whl")), variables)
    first, *others = commands("docs/cohorts.md")
    run(*first)
    fill_tables(work)
    assert "Installing conda" in "".join([run(*words) for words in others])
    assert_scored(work)
    for page in ("README.md", "docs/prediction.md", "docs/outputs.md"):
        for words in commands(page):
            if words[0] == "nodulelab" and words != first:
                run(*words)
        if page != "docs/outputs.md":
            assert_scored(work)
    assert (work / "all.zip").exists()


def test_it_works_from_a_git_address(stranger, tmp_path):
    source, variables = stranger
    work, run = installed(tmp_path, f"git+{source.as_uri()}", variables)
    run("nodulelab", "init")
    fill_tables(work)
    config = yaml.safe_load((work / "config.yaml").read_text())
    study = {"name": "s", "cohort": "hospital", "split": {"scheme": "holdout"}}
    config["studies"] = [study | {"models": {"m": {"classifier": "logistic", "features": ["size"]}}}]
    (work / "config.yaml").write_text(yaml.safe_dump(config))
    run("nodulelab", "run", "export")
    run("nodulelab", "predict", "results/studies/s/models/m", "new.csv")
    assert_scored(work)
    assert "mem_mb=" in run("nodulelab", "run", "--profile", "profiles/slurm", "--dry-run")
