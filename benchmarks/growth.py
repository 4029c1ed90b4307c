"""Each ability on a hospital's cohort and on ten times as many patients, through the command and through Python."""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from benchmarks.common import HOST, configure, execute, header, row, unpack
from benchmarks.hospital import worked_config, worked_table

# lidc-stacks has 698 patients.
SIZES = (69, 690)
FEATURES = 200
MINE = """
from torch import nn

def cube(channels):
    return nn.Sequential(nn.Conv3d(channels, 8, 3, 2), nn.ReLU(), nn.AdaptiveAvgPool3d(1), nn.Flatten())

def solid(image, mask, spacing_mm):
    return {"share": (image[mask] > -300).mean()}
"""
OWN_METHODS = {
    "name": "s",
    "crop": {"view": "volume", "size_px": 32, "spacing_mm": 1},
    "split": {"scheme": "given", "column": "part"},
    "networks": {"cubes": {"architecture": "mine.py:cube", "epochs": 10}},
    "features": {"solid": {"kind": "mine.py:solid"}},
    "models": {
        "both": {"classifier": "sklearn.ensemble.HistGradientBoostingClassifier", "features": ["cubes", "solid"]}
    },
}
RUN = (["run"], "run()")


def _abilities(stacks: Path, patients: int, folder: Path) -> dict[str, tuple[Path, list[str], str]]:
    """For each, its folder, the command's arguments and the same call in Python. A patient has one nodule."""
    table = worked_table(stacks, patients).sample(frac=1, random_state=0).drop_duplicates("patient_id")
    folder.mkdir()
    table.to_csv(sheet := folder / "nodules.csv", index=False)
    labels, features = np.arange(patients) % 2, np.random.default_rng(0).normal(size=(patients, FEATURES))
    features[:, :10] += 0.4 * labels[:, None]
    wide = pd.DataFrame(features).add_prefix("f").assign(patient_id=range(patients), label=labels)
    wide.to_csv(folder / "features.csv", index=False)

    scans: dict[str, Any] = {"format": "table", "path": sheet}
    worked = configure(folder / "worked", scans, yaml.safe_load(worked_config())["studies"][0] | {"cohort": "c"})
    own = configure(folder / "own", scans, OWN_METHODS)
    (own / "mine.py").write_text(MINE)
    sheets = {"format": "features", "path": folder / "features.csv"}
    tabular = configure(folder / "tabular", sheets, {"name": "s", "preset": "tabular"})
    (draft := folder / "draft").mkdir()
    model = "worked/results/studies/worked/models/signature"
    return {
        "`init` from a sheet": (draft, ["init", str(sheet)], ""),
        f"`tabular` on {FEATURES} simulated features": (tabular, *RUN),
        "The worked study": (worked, *RUN),
        "`predict` with its signature": (
            folder,
            ["predict", model, "nodules.csv"],
            f"predict({model!r}, 'nodules.csv')",
        ),
        "A user's 3D network, features and classifier": (own, *RUN),
        "`segment`": (folder, ["segment", "nodules.csv"], "segment('nodules.csv', 'outlines')"),
    }


def growth(data: Path, scratch: Path) -> None:
    stacks = unpack(data / "lidc-stacks.tar.xz", scratch) / "lidc-stacks"
    header("Ability", "Patients", "Through", "Time", "Largest process")
    for interface, patients in product(("command", "Python"), SIZES):
        for name, (folder, words, call) in _abilities(stacks, patients, scratch / f"{interface}{patients}").items():
            if interface == "command":
                spent = execute(folder, HOST / "nodulelab", *words)
            elif call:
                spent = execute(folder, HOST / "python", "-c", f"import nodulelab; nodulelab.{call}")
            else:
                continue
            row(name, patients, interface, f"{spent.wall_s:.0f} s", f"{spent.megabytes / 1024:.1f} GB")
