"""Timing, running the workflow, and printing tables."""

import json
import os
import re
import subprocess
import tarfile
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nodulelab.planning.config import resolve
from nodulelab.planning.study import Study

ROOT = Path(__file__).resolve().parents[1]
HOST = ROOT / ".venv" / "bin"
INTERFACES: dict[str, list[str | Path]] = {
    "nodulelab": [HOST / "nodulelab", "run"],
    "snakemake": [HOST / "snakemake", "--snakefile", ROOT / "Snakefile", "--use-conda", "--cores", "all"],
}


@dataclass(frozen=True)
class Spent:
    wall_s: float
    processor_s: float
    megabytes: float


def preset(name: str) -> Study:
    config = {
        "cohorts": {"c": {"format": "patches", "path": "c"}},
        "studies": [{"name": "s", "cohort": "c", "preset": name}],
    }
    return resolve(config)[1]["s"]


def seconds(work: Callable[[], Any], tries: int = 3, before: Callable[[], None] = lambda: None) -> float:
    times = []
    for _ in range(tries):
        before()
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def execute(folder: Path, *command: str | Path) -> Spent:
    start, variables = time.perf_counter(), os.environ | {"PATH": f"{HOST}{os.pathsep}{os.environ['PATH']}"}
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, cwd=folder, env=variables, stdout=output, stderr=output)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        output.seek(0)
        assert process.returncode == 0, output.read()[-3000:]
    return Spent(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def unpack(archive: Path, folder: Path) -> Path:
    with tarfile.open(archive) as opened:
        opened.extractall(folder, filter="data")
    return folder


def configure(folder: Path, cohort: Mapping[str, Any], *studies: Mapping[str, Any]) -> Path:
    folder.mkdir(exist_ok=True)
    config = {"cohorts": {"c": cohort}, "studies": [{"cohort": "c", **study} for study in studies]}
    (folder / "config.yaml").write_text(json.dumps(config, default=str))
    return folder


def jobs(folder: Path, stage: str = "") -> list[Spent]:
    """What each job took for its own work, which begins after its imports."""
    logs = (path.read_text() for path in (folder / "results/logs" / stage).rglob("*.log"))
    found = (re.search(r"Done in ([\d.]+) s, with at most (\d+) MB and ([\d.]+) s", text) for text in logs)
    return [Spent(float(match[1]), float(match[3]), float(match[2])) for match in found if match]


def start_up(folder: Path, run: Spent) -> str:
    """The share of a first run's processor time that lay outside the jobs' own work."""
    return f"{1 - sum(job.processor_s for job in jobs(folder)) / run.processor_s:.0%}"


def with_interval(table: pd.DataFrame, statistic: Callable[[pd.DataFrame], float], form: str = ".3f") -> str:
    """A 95% interval from resampling the patients."""
    rng, patients = np.random.default_rng(0), list(table.reset_index().groupby("patient_id").indices.values())
    picks = (
        np.concatenate([patients[i] for i in rng.integers(len(patients), size=len(patients))]) for _ in range(1000)
    )
    low, high = np.percentile([statistic(table.iloc[rows]) for rows in picks], [2.5, 97.5])
    return f"{statistic(table):{form}} ({low:{form}} to {high:{form}})"


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def ratio(name: str, theirs_s: float, ours_s: float, *more: object) -> None:
    row(
        name,
        f"{theirs_s:.4g} s" if theirs_s > 100 else f"{theirs_s:.3g} s",
        f"{ours_s:.3g} s",
        f"{theirs_s / ours_s:.1f}",
        *more,
    )
