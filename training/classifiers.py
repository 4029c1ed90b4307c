"""Trains the two ready-made classifiers, each as an ordinary model folder of one network."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from sklearn.metrics import roc_auc_score

import nodulelab.builtin.settings as builtin
from benchmarks.common import preset, with_interval
from nodulelab.classifiers.settings import ALL_PATIENTS
from nodulelab.cohorts.cohort import Cohort
from nodulelab.evaluation.predictions import calibrate
from nodulelab.imaging.cutting import cut_all
from nodulelab.models.assembly import training_ranges
from nodulelab.models.manifest import Fit, Manifest, Member, Needs, StoredNetwork, write_manifest
from nodulelab.networks import hub
from nodulelab.networks.devices import prepare_device
from nodulelab.networks.fitting import fit_network
from nodulelab.networks.outcome import SCORES, WEIGHTS
from nodulelab.networks.pictures import Pictures
from nodulelab.networks.settings import Architecture
from nodulelab.runtime.versions import versions
from nodulelab.sampling.folds import Fold
from nodulelab.sampling.settings import Split
from nodulelab.sampling.splits import TEST, TRAIN
from nodulelab.sampling.study import study_tables
from training.data import read_patches

POSITIVE_SHARE = {"ratings": 0.5, "candidates": 0.3}
MEMBER = "network"


def grey_network(**changes: object) -> Architecture:
    """The member `pretrained` of the preset `best`, without the mask, so that a point is all that it needs."""
    return preset("best").variants["pretrained"].model_copy(update={"channels": "grey", **changes})


def imagenet_weights() -> Path:
    """From the hub's cache, where `nodulelab setup` leaves them."""
    return Path(hf_hub_download(hub.REPOSITORY, hub.FILE, revision=hub.REVISION))


@dataclass(frozen=True)
class Task:
    cohort: Cohort

    def samples(self, patients: np.ndarray | None = None) -> pd.DataFrame:
        """Rows for one fit on these patients, an eighth of whom validate it."""
        nodules = self.cohort.nodules
        nodules = nodules if patients is None else nodules[nodules["patient_id"].isin(patients)]
        split = Split(scheme="holdout", test=0.12, validation=0.12, repeats=1)
        rows = study_tables(nodules, preset("best").sampling.model_copy(update={"split": split}))
        return rows["samples"].replace({"role": {TEST: TRAIN}})

    def fit(self, samples: pd.DataFrame, settings: Architecture, start: Path, folder: Path) -> Path:
        wanted = self.cohort.locations[self.cohort.locations["nodule_id"].isin(samples["nodule_id"])]
        pictures = Pictures(settings, [cut_all(wanted, settings.crop)])
        fit_network(pictures, samples, Fold(0, 0), 0, prepare_device(threads=1), start, folder)
        return folder


def _halved(source: Path, target: Path) -> None:
    """In 16 bits, which changes a score in its third decimal."""
    weights = {name: value.half() if value.ndim == 4 else value for name, value in load_file(source).items()}
    with safe_open(source, "pt") as file:
        save_file(weights, target, file.metadata())


def _build(name: str, data: Path, scratch: Path) -> None:
    task, settings = Task(read_patches(data, name)), grey_network()
    assert settings.crop == builtin.CROP
    samples = task.samples()
    scores = pd.read_parquet(task.fit(samples, settings, imagenet_weights(), scratch) / SCORES)
    calibration = calibrate(scores, POSITIVE_SHARE[name])["calibration"]
    stored = StoredNetwork(settings=settings, weights=builtin.WEIGHTS)
    folder = builtin.model_folder(builtin.PREFIX + name)
    folder.mkdir(exist_ok=True)
    _halved(scratch / WEIGHTS, folder / builtin.WEIGHTS)
    manifest = Manifest(
        model=builtin.PREFIX + name,
        versions=versions(),
        labels=preset("best").labels.dump(),
        protocol="grouped",
        simulated=False,
        ready_made=True,
        training_ranges=training_ranges(task.cohort.nodules),
        column_ranges={},
        needs=Needs(masks=False, volumes=False, size=False, columns=[], edge=name == "ratings"),
        threshold=calibration["threshold"],
        categories={},
        members={MEMBER: Member(inputs=[MEMBER])},
        features={},
        folds={ALL_PATIENTS: Fit(networks={MEMBER: stored}, weights={MEMBER: 1}, calibration=calibration)},
    )
    write_manifest(folder, manifest, [builtin.WEIGHTS])
    area = with_interval(scores, lambda rows: roc_auc_score(rows["label"], rows["raw_0"]))
    print(f"{name}: {samples['role'].value_counts().to_dict()}, AUC {area} on its validation patients")


def ratings(data: Path, scratch: Path) -> None:
    _build("ratings", data, scratch)


def candidates(data: Path, scratch: Path) -> None:
    _build("candidates", data, scratch)
