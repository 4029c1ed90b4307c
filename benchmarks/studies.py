"""Whole studies: both papers against the baseline, and the other presets and commands by themselves."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.common import INTERFACES, ROOT, configure, execute, header, jobs, ratio, row
from nodulelab.job import read_json

PAPERS = {
    "texture_svm": ("luna16-patches", ["cnn", "svm_rbf"]),
    "multichannel_cnn": ("lidc-patches", ["cnn", "multibranch", "multichannel"]),
}
OTHERS = {
    "radiomics": "lidc-patches",
    "best": "lidc-patches",
    "texture_svm_full": "luna16-patches",
    "texture_svm_comparisons": "luna16-patches",
    "multichannel_cnn_five_classes": "lidc-patches",
    "multichannel_cnn_comparisons": "lidc-patches",
    "multichannel_cnn_sweeps": "lidc-patches",
}


def run_preset(name: str, patches: Path, scratch: Path, interface: str = "nodulelab") -> tuple[Path, float, list[str]]:
    """The folder, the wall time, and cells for the share of start-up, the largest job and a second run."""
    folder = configure(scratch / name, {"format": "patches", "path": patches}, {"name": "s", "preset": name})
    spent = execute(folder, *INTERFACES[interface])
    seconds, megabytes = np.array(jobs(folder)).T
    again = " / ".join(f"{execute(folder, *command).wall_s:.1f}" for command in INTERFACES.values())
    cells = [f"{1 - seconds.sum() / spent.processor_s:.0%}", f"{megabytes.max() / 1024:.1f} GB", f"{again} s"]
    return folder, spent.wall_s, cells


def papers(data: Path, scratch: Path) -> None:
    header(
        "Study", "Baseline", "nodulelab", "Ratio", "AUC, baseline / ours", "Start-up", "Largest job", "Nothing to do"
    )
    for interface, (name, (patches, models)) in zip(INTERFACES, PAPERS.items(), strict=True):
        folder, ours, cells = run_preset(name, data / patches, scratch, interface)
        study = folder / "results/studies/s"
        arguments = [name, data / patches, study / "samples.parquet", folder]
        theirs = execute(ROOT, sys.executable, "-m", "benchmarks.baseline.study", *map(str, arguments)).wall_s
        # The baseline does not calibrate, so its folds cannot be pooled: both sides get the mean over folds.
        folds = pd.read_parquet(study / "predictions.parquet").groupby(["model", "repeat", "fold"])
        areas = folds.apply(lambda rows: roc_auc_score(rows["label"], rows["score"])).groupby("model").mean()
        known = read_json(folder / "results.json")
        paired = ", ".join(f"`{model}` {known[model]['auc']:.3f} / {areas[model]:.3f}" for model in models)
        ratio(f"`{name}`, through `{interface}`", theirs, ours, paired, *cells)


def presets(data: Path, scratch: Path) -> None:
    header("Preset", "Cohort", "Minutes", "Start-up", "Largest job", "Nothing to do")
    for name, patches in OTHERS.items():
        _, wall_s, cells = run_preset(name, data / patches, scratch)
        row(f"`{name}`", f"`{patches}`", f"{wall_s / 60:.1f}", *cells)
