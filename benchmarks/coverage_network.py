"""Studies of a hundred real patients with a small network, trained by the product's own code."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.coverage_real import DRAWN_PATIENTS
from benchmarks.coverage_study import Study
from nodulelab.cohorts.cohort import read_cohort
from nodulelab.evaluation.outcomes import Scored
from nodulelab.imaging.crops import ORIGINAL
from nodulelab.imaging.cutting import cut_all
from nodulelab.imaging.settings import Crop
from nodulelab.networks.devices import prepare_device
from nodulelab.networks.fitting import fit_network, run_network
from nodulelab.networks.outcome import SCORES, WEIGHTS
from nodulelab.networks.pictures import Pictures
from nodulelab.networks.settings import ThreeBlock
from nodulelab.sampling.folds import Fold
from nodulelab.sampling.label_settings import Labels
from nodulelab.sampling.labels import taken
from nodulelab.sampling.settings import Balance, Split
from nodulelab.sampling.splits import make_splits

NETWORK = ThreeBlock(
    crop=Crop(size_px=32, spacing_mm=1), maps=8, hidden=32, epochs=15, batch_size=32, learning_rate=0.002
)


def network_draws(data: Path, count: int, seed: int) -> Iterator[Study]:
    """Five folds, drawn once, as any study with a network has. All the other patients are the truth."""
    cohort, rng, device = (
        read_cohort(data / "lidc-patches", {"format": "patches"}),
        np.random.default_rng(seed),
        prepare_device(1),
    )
    nodules = taken(cohort.nodules, Labels())[["nodule_id", "patient_id", "label"]].assign(copy=ORIGINAL)
    pictures = Pictures(NETWORK, [cut_all(cohort.locations, NETWORK.crop)])
    for number in range(count):
        inside = nodules["patient_id"].isin(
            rng.choice(nodules["patient_id"].unique().tolist(), DRAWN_PATIENTS, replace=False)
        )
        study, others = Study({"cnn": {}}, {"cnn": {}}), nodules[~inside].reset_index(drop=True)
        samples = make_splits(nodules[inside], 2, Split(repeats=1), Balance(), number)[1]
        for key, rows in samples.groupby(["repeat", "fold"]):
            with tempfile.TemporaryDirectory() as scratch:
                fit_network(pictures, rows.reset_index(drop=True), Fold(*key), number, device, None, Path(scratch))
                study.outcomes["cnn"][Fold(*key)] = Scored(pd.read_parquet(Path(scratch, SCORES)))
                raw = run_network(Path(scratch, WEIGHTS), pictures, others, "cnn", device)[1]
            study.new["cnn"][Fold(*key)] = others["label"].to_numpy(), raw
        yield study
