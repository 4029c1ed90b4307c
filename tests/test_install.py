"""Installs as a stranger would: outside the checkout, in odd paths, with no conda on the PATH.

The cache of environments is the one that `make setup` has built, since that takes minutes and gigabytes.
"""

import os
import re
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from builders import HOST, ROOT, blocks, commands, execute, point, save, write_examples

# Follows the manual's Python, whose names it uses.
CHECKS = """
assert set(study.metrics["model"]) == {"cubes", "convnext", "boosted", "nearest", "size"}, study.metrics
assert set(study.predictions.groupby("model")["nodule_id"].nunique()) == {30}
assert study.metrics.query("model == 'boosted' and metric == 'auc'")["value"].item() > 0.9
assert scores["score"][1::2].mean() > scores["score"][::2].mean() + 0.3, scores
assert nodulelab.predict(study.model("cubes"), "new.csv", trust_code=True)["score"].between(0, 1).all()
assert nodulelab.predict(study.model("convnext"), "new.csv")["score"].between(0, 1).all()
try:
    nodulelab.run({"cohorts": {}, "studies": [{"name": "s", "cohort": "c", "preset": "tabulr"}]})
except nodulelab.InputError as error:
    assert "Did you mean 'tabular'" in str(error)
    print("checked")
"""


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
        "PATH": os.pathsep.join(plain)
    }
    return folder / "source", variables


def installed(folder, requirement, variables):
    """A function that runs commands in an empty folder, with a new environment on the PATH."""
    environment, work = folder / "mon environnement é", folder / "mes études à moi"
    work.mkdir()
    execute(folder, HOST / "python", "-m", "venv", environment)
    execute(folder, environment / "bin/python", "-m", "pip", "install", requirement)
    variables = variables | {"PATH": f"{environment / 'bin'}{os.pathsep}{variables['PATH']}"}
    return work, partial(execute, work, environment=variables)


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
    table[30:][["patient_id", "image"]].assign(**point((6, 12, 12))).to_csv(folder / "points.csv", index=False)


def assert_scored(folder):
    assert roc_auc_score([0, 1] * 5, pd.read_csv(folder / "scores.csv")["score"]) > 0.9
    (folder / "scores.csv").unlink()


@pytest.fixture(scope="module")
def wheel(stranger, tmp_path_factory):
    (source, variables), folder = stranger, tmp_path_factory.mktemp("wheel")
    execute(folder, HOST / "pip", "wheel", "--no-deps", source)
    return installed(folder, next(folder.glob("nodulelab-*.whl")), variables)


def test_the_manuals_commands_work_from_a_wheel(wheel):
    work, run = wheel
    first, *others = commands("docs/cohorts.md")
    run(*first)
    fill_tables(work)
    # Thirty patients would get twenty repeats.
    (work / "config.yaml").write_text((work / "config.yaml").read_text() + "    split: {folds: 2, repeats: 1}\n")
    for words in others:
        run(*words)
    assert_scored(work)
    for page in ("README.md", "docs/prediction.md", "docs/outputs.md"):
        for words in commands(page):
            if words[0] == "nodulelab" and words != first:
                run(*words)
        if page != "docs/outputs.md":
            assert_scored(work)
    assert (work / "all.zip").exists()
    assert pd.read_csv(work / "outlines/nodules.csv")["mask"].notna().all()


def test_it_works_from_a_git_address(stranger, tmp_path):
    source, variables = stranger
    work, run = installed(tmp_path, f"git+{source.as_uri()}", variables)
    run("nodulelab", "init")
    fill_tables(work)
    run("nodulelab", "predict", "builtin:ratings", "new.csv")
    assert_scored(work)
    assert "mem_mb=" in run("nodulelab", "run", "--profile", "profiles/slurm", "--dry-run")


def test_the_manuals_own_methods_and_python_interface_work_from_a_wheel(wheel):
    work, run = wheel
    folder = work / "extended"
    folder.mkdir()
    fill_tables(write_examples("docs/extending.md", folder))
    # The manual's schedule is for real cohorts.
    (folder / "ours.yaml").write_text(
        (folder / "ours.yaml").read_text().replace("folds: 5", "folds: 2").replace("epochs: 30", "epochs: 2")
    )
    (folder / "script.py").write_text("".join(blocks("docs/python.md", "python")) + CHECKS)
    assert "checked" in run("env", "-C", folder, "python", "script.py")
    predict = ["env", "-C", folder, "nodulelab", "predict", "results/studies/mine/models/boosted", "new.csv"]
    assert "add --trust-code" in run(*predict, succeeds=False)
    dry_run = ["env", "-C", folder, "nodulelab", "run", "--dry-run"]
    assert "Nothing to be done" in run(*dry_run)

    (folder / "mine.py").rename(folder / "gone.py")
    run(*predict, "--trust-code")
    assert_scored(folder)
    (folder / "mine.py").write_text((folder / "gone.py").read_text() + "# edited\n")
    jobs = set(re.findall(r"rule (\w+):", run(*dry_run)))
    assert {"train_fold", "texture_shard", "classify_model"} <= jobs
    assert not jobs & {"read_cohort", "crop_shard", "split_study"}
