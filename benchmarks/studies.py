"""Whole studies: both papers against the baseline, and the other presets and commands by themselves."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.common import HOST, INTERFACES, ROOT, configure, execute, header, jobs, ratio, row, start_up, unpack
from nodulelab.storage.files import read_json

PAPERS = {
    "texture_svm": ("luna16-patches", ["cnn", "svm_rbf"]),
    "multichannel_cnn": ("lidc-patches", ["cnn", "multibranch", "multichannel"]),
}
OTHERS = {
    "multichannel_cnn": "lidc-patches",
    "radiomics": "lidc-patches",
    "best": "lidc-patches",
    "best_3d": "lidc-volumes",
    "texture_svm_full": "luna16-patches",
    "texture_svm_comparisons": "luna16-patches",
    "multichannel_cnn_five_classes": "lidc-patches",
    "multichannel_cnn_comparisons": "lidc-patches",
    "multichannel_cnn_sweeps": "lidc-patches",
}


def run_study(folder: Path, cohort: Path, study: Mapping[str, Any], interface: str) -> tuple[float, list[str]]:
    """The wall time, and cells for the share of start-up, the largest job and a second run."""
    configure(folder, {"format": "patches" if cohort.is_dir() else "table", "path": cohort}, {"name": "s", **study})
    spent = execute(folder, *INTERFACES[interface])
    again = " / ".join(f"{execute(folder, *command).wall_s:.1f}" for command in INTERFACES.values())
    cells = [start_up(folder, spent), f"{max(job.megabytes for job in jobs(folder)) / 1024:.1f} GB", f"{again} s"]
    return spent.wall_s, cells


def papers(data: Path, scratch: Path) -> None:
    header(
        "Study",
        "Tuned script",
        "nodulelab",
        "Ratio",
        "AUC, script / ours",
        "Epochs",
        "Training",
        "Start-up",
        "Largest job",
        "Nothing to do",
    )
    for interface, (name, (patches, models)) in zip(INTERFACES, PAPERS.items(), strict=True):
        # Paper B's further repeats are the same work again, and would cost the baseline half an hour.
        folder, settings = scratch / f"paper-{name}", {"preset": name, "split": {"repeats": 1}}
        ours, cells = run_study(folder, data / patches, settings, interface)
        study = folder / "results/studies/s"
        arguments = [name, data / patches, study / "samples.parquet", folder]
        theirs = execute(ROOT, sys.executable, "-m", "benchmarks.baseline.study", *map(str, arguments)).wall_s
        # The baseline does not calibrate, so its folds cannot be pooled: both sides get the mean over folds.
        folds = pd.read_parquet(study / "predictions.parquet").groupby(["model", "repeat", "fold"])
        areas = folds.apply(lambda rows: roc_auc_score(rows["label"], rows["score"])).groupby("model").mean()
        known = read_json(folder / "results.json")
        paired = ", ".join(f"`{model}` {known[model]['auc']:.3f} / {areas[model]:.3f}" for model in models)
        epochs = sum(len(pd.read_parquet(path)) for path in study.glob("networks/*/*/history.parquet"))
        run = f"{sum(read_json(folder / 'epochs.json').values())} / {epochs}"
        trained = sum(job.processor_s for job in jobs(folder, "train")) / sum(job.processor_s for job in jobs(folder))
        ratio(f"`{name}`, through `{interface}`", theirs, ours, paired, run, f"{trained:.0%}", *cells)


def presets(data: Path, scratch: Path) -> None:
    cohorts = {name: data / name for name in ("lidc-patches", "luna16-patches")}
    cohorts["lidc-volumes"] = unpack(data / "lidc-volumes.tar.gz", scratch) / "lidc-volumes/nodules.csv"
    header("Preset", "Cohort", "Minutes", "Start-up", "Largest job", "Nothing to do")
    for name, cohort in OTHERS.items():
        wall_s, cells = run_study(scratch / name, cohorts[cohort], {"preset": name}, "nodulelab")
        row(f"`{name}`", f"`{cohort}`", f"{wall_s / 60:.1f}", *cells)

    for archive in (data / "lidc-scans").glob("LIDC-IDRI-0001*.tar.xz"):
        unpack(archive, scratch)
    patient = scratch / "LIDC-IDRI-0001"
    nodule = {"patient_id": "new", "image": next(patient.glob("1.*/1.*")), "mask": min(patient.glob("SEG/*.dcm"))}
    pd.DataFrame([nodule]).to_csv(scratch / "one.csv", index=False)
    inputs = {"One DICOM series and its SEG mask": scratch / "one.csv", "`lidc-patches`": cohorts["lidc-patches"]}
    models = [scratch / "radiomics/results/studies/s/models/logistic", scratch / "best/results/studies/s/models/best"]
    header("`nodulelab predict` on", "With `radiomics`' `logistic`", "With `best`")
    for name, path in inputs.items():
        times = (execute(scratch, HOST / "nodulelab", "predict", model, path).wall_s for model in models)
        row(name, *(f"{wall_s:.1f} s" for wall_s in times))
