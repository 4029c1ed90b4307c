"""Studies of a hospital's size: the manual's worked study, and a wide sheet of features."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import INTERFACES, ROOT, configure, execute, header, row, unpack


def worked_table(stacks: Path, patients: int) -> pd.DataFrame:
    """The nodules of some patients of lidc-stacks, drawn at random. A third of the patients are held out."""
    table = pd.read_csv(stacks / "nodules.csv", dtype=str)
    drawn = np.random.default_rng(0).permutation(table["patient_id"].unique().tolist())[:patients]
    table = table[table["patient_id"].isin(drawn)]
    paths = {name: f"{stacks}/" + table[name] for name in table.filter(regex="^(image|mask)")}
    return table.assign(**paths, part=np.where(table["patient_id"].isin(drawn[: patients // 3]), "test", "train"))


def worked_config() -> str:
    return re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/worked-study.md").read_text(), re.DOTALL)[0]


def hospital(data: Path, scratch: Path) -> None:
    (worked := scratch / "worked").mkdir()
    worked_table(unpack(data / "lidc-stacks.tar.xz", scratch) / "lidc-stacks", 150).to_csv(
        worked / "nodules.csv", index=False
    )
    (worked / "config.yaml").write_text(worked_config())

    wide = configure(scratch / "wide", {"format": "features", "path": "t.csv"}, {"name": "s", "preset": "tabular"})
    labels, features = np.arange(200) % 2, np.random.default_rng(0).normal(size=(200, 1000))
    features[:, :10] += 0.4 * labels[:, None]
    pd.DataFrame(features).add_prefix("f").assign(patient_id=range(200), label=labels).to_csv(
        wide / "t.csv", index=False
    )

    header("Study", "Time", "Processor time", "Finding")
    for name, folder in (("The worked study", worked), ("`tabular`, 200 simulated patients by 1,000 features", wide)):
        spent = execute(folder, *INTERFACES["nodulelab"])
        finding = next(folder.glob("results/studies/*/headline.txt")).read_text().replace("\n", " ")
        row(name, f"{spent.wall_s:.0f} s", f"{spent.processor_s:.0f} s", finding)
