"""Real cohorts for the statistics benchmark: draws from LIDC-IDRI, and published radiomics tables."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.coverage_study import Cohort, Learner, Study, fit_study
from nodulelab.features.radiomic import radiomic
from nodulelab.features.settings import Radiomics
from nodulelab.imaging.crops import Crops

DRAWN_PATIENTS = 100


def lidc_cohort(data: Path) -> Cohort:
    """The 2D radiomics of `lidc-patches` at their own spacing. A mean rating of 3.5 or more is positive."""
    sheet = pd.read_csv(data / "lidc-patches/nodules.csv", index_col="nodule_id")
    with np.load(data / "lidc-patches/patches.npz") as patches:
        ids, images, masks = patches["nodule_id"], patches["image"][:, None], patches["mask"][:, None]
    sheet = sheet.loc[ids].reset_index()
    crops = Crops(ids, images, masks, sheet[["spacing_mm"] * 3].to_numpy(), np.zeros(len(ids), bool))
    features = radiomic(crops, Radiomics())
    labels = [int(np.mean([int(each) for each in ratings.split()]) >= 3.5) for ratings in sheet["ratings"]]
    return Cohort(sheet[["nodule_id", "patient_id"]].assign(label=labels), {"radiomics": features.to_numpy()})


def draws(cohort: Cohort, learner: Learner, count: int, seed: int, **split: int) -> Iterator[Study]:
    """Studies of a hundred patients each, with all the others as the new patients."""
    rng = np.random.default_rng(seed)
    for number in range(count):
        drawn = rng.choice(cohort.nodules["patient_id"].unique().to_numpy(), DRAWN_PATIENTS, replace=False)
        inside = cohort.nodules["patient_id"].isin(drawn).to_numpy()
        own, others = (
            Cohort(cohort.nodules[rows], {name: values[rows] for name, values in cohort.features.items()})
            for rows in (inside, ~inside)
        )
        yield fit_study(own, others, learner, number, **split)


def published_table(data: Path, name: str) -> Cohort:
    table = pd.read_csv(data / "radiomics-tables" / f"{name}.csv.gz")
    nodules = pd.DataFrame({"nodule_id": table.index, "patient_id": table.index, "label": table["Target"]})
    return Cohort(nodules, {name: table.drop(columns=["ID", "Target"]).to_numpy(float)})
