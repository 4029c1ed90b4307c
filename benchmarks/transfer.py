"""What starting from a ready-made classifier is worth to a small cohort.

Small cohorts are drawn from a pool of 200 patients, and 180 others test every network. Copies of both classifiers
learn from the rest.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import header, row, with_interval
from nodulelab.imaging.crops import ORIGINAL
from nodulelab.imaging.cutting import cut_all
from nodulelab.networks.devices import prepare_device
from nodulelab.networks.fitting import run_network
from nodulelab.networks.outcome import WEIGHTS
from nodulelab.networks.pictures import Pictures
from nodulelab.sampling.label_settings import Labels
from nodulelab.sampling.labels import taken
from nodulelab.sampling.scores import auc
from training.classifiers import Task, grey_network, imagenet_weights
from training.data import read_patches

SIZES = (50, 100, 200)
# As docs/ready-made.md advises.
FINE_TUNING = {"epochs": 3, "learning_rate": 0.0005}
FROM_IMAGENET, OF_THE_COPIES = {"epochs": 8}, {"epochs": 12}
MOST_PER_CLASS = 560


def _auc(rows: pd.DataFrame, start: str) -> float:
    return auc(rows["label"].to_numpy(), rows[[start]].to_numpy())


def _gain(rows: pd.DataFrame, start: str) -> str:
    return with_interval(rows, lambda some: _auc(some, start) - _auc(some, "imagenet"), "+.3f")


def _one_task(name: str, task: Task, pool: np.ndarray, test: np.ndarray, starts: Mapping[str, Path], out: Path) -> None:
    nodules = taken(task.cohort.nodules, Labels())
    rows = nodules[nodules["patient_id"].isin(test)][["nodule_id", "patient_id", "label"]].assign(copy=ORIGINAL)
    rows = rows.sample(frac=1, random_state=0).groupby("label").head(MOST_PER_CLASS).sort_index()
    pictures = Pictures(grey_network(), [cut_all(task.cohort.locations.loc[rows.index], grey_network().crop)])

    def scores(weights: Path) -> np.ndarray:
        return run_network(weights, pictures, rows, "unit", prepare_device(threads=1))[1][:, 0]

    unchanged = with_interval(rows.assign(own=scores(starts[name])), lambda some: _auc(some, "own"))
    print(f"\n{name}: {len(rows):,} test rows. The copy of builtin:{name}, unchanged, has an AUC of {unchanged}.")
    header("Patients", "From ImageNet", *(f"Gain from `builtin:{start}`" for start in list(starts)[1:]))
    for size in SIZES:
        found, samples = rows.copy(), task.samples(pool[:size])
        for start, weights in starts.items():
            settings = grey_network(**(FROM_IMAGENET if start == "imagenet" else FINE_TUNING))
            found[start] = scores(task.fit(samples, settings, weights, out) / WEIGHTS)
        gains = (_gain(found, start) for start in list(starts)[1:])
        row(size, with_interval(found, lambda some: _auc(some, "imagenet")), *gains)


def transfer(data: Path, scratch: Path) -> None:
    tasks = {name: Task(read_patches(data, name)) for name in ("ratings", "candidates")}
    ids = [set(task.cohort.nodules["patient_id"]) for task in tasks.values()]
    both = np.random.default_rng(0).permutation(sorted(set.intersection(*ids)))
    pool, test = both[:200], both[200:380]
    source = np.array(sorted(set.union(*ids) - {*pool, *test}))
    starts = {"imagenet": imagenet_weights()}
    for name, task in tasks.items():
        folder = task.fit(task.samples(source), grey_network(**OF_THE_COPIES), starts["imagenet"], scratch / name)
        starts[name] = folder / WEIGHTS
    print(f"The copies learned from {len(source)} patients, and {len(test)} others are tested.")
    for name, task in tasks.items():
        _one_task(name, task, pool, test, starts, scratch / "fit")
