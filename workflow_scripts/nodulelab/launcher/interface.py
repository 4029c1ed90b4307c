"""The Python interface. The work itself is done in the jobs' environment, so that this Python needs none of it."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import chdir
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from nodulelab.cohorts.names import column_name
from nodulelab.cohorts.settings import Coordinates
from nodulelab.guards.errors import InputError
from nodulelab.launcher import environments
from nodulelab.launcher.commands import call_module, failure, run_command
from nodulelab.launcher.ending import STOPPED
from nodulelab.methods.yaml_files import check_config_file
from nodulelab.planning.plan import Plan
from nodulelab.storage.layout import RESULTS, StudyFiles

__all__ = ["InputError", "StudyFiles", "predict", "results", "run"]

AnyPath = str | os.PathLike[str]


def _as_json(value: object) -> object:
    """Paths and numpy's numbers, as a notebook has them."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _relay(command: list[str], folder: Path) -> None:
    """Print a run's lines as they come, through Python so that a notebook shows them. A failure's cause is raised."""
    shown: list[str] = []
    cause: list[str] = []
    output: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "replace"}
    with subprocess.Popen(command, cwd=folder, env=environments.variables(), **output) as process:
        try:
            for line in process.stdout or ():
                if cause or line.startswith(STOPPED):
                    cause.append(line)
                else:
                    shown.append(line)
                    print(line, end="", file=sys.stderr, flush=True)
        except BaseException:
            # An editor's interrupt may have reached this process alone.
            process.terminate()
            process.communicate()
            raise
    if process.returncode:
        raise InputError("".join(cause[1:]).strip()) if cause else failure("".join(shown))


def run(
    config: AnyPath | Mapping[str, Any] = "config.yaml",
    *stages: str,
    folder: AnyPath | None = None,
    cores: int | None = None,
    arguments: Sequence[str] = (),
) -> dict[str, StudyFiles]:
    """Run the studies of a config, as `nodulelab run` does, and return their results by name.

    `config` is a YAML file, or the same as a dictionary. `stages`, such as "evaluate", stop the run there. Its paths
    are relative to `folder`, which also gets `results/`: by default the file's folder, or else the current one.
    `arguments` go to Snakemake. Progress is printed by stage. Bad input raises `InputError`, with the message that the
    command would print.
    """
    if isinstance(config, Mapping):
        content = json.loads(json.dumps(dict(config), default=_as_json))
    else:
        path = Path(config, "config.yaml") if Path(config).is_dir() else Path(config)
        check_config_file(path)
        text, folder = path.read_text(encoding="utf-8"), folder or path.parent
        content = json.loads(text) if path.suffix == ".json" else yaml.safe_load(text)
    home = Path(folder or ".").absolute()
    home.mkdir(parents=True, exist_ok=True)
    with chdir(home):
        names = list(Plan(content).studies)

    with tempfile.TemporaryDirectory(prefix=".config-", dir=home) as scratch:
        # Beside the study, where the jobs of a cluster see it.
        file = Path(scratch, "config.yaml")
        file.write_text(yaml.safe_dump(content, sort_keys=False), encoding="utf-8")
        words = [*stages, *arguments, *(["--cores", str(cores)] if cores else []), "--configfile", str(file)]
        _relay(run_command(words, home), home)
    return {name: StudyFiles(home / StudyFiles.named(name).folder) for name in names}


def results(folder: AnyPath = ".", study: str | None = None) -> StudyFiles:
    """Open `results/studies/<study>`. The folder of the run will do, if it has one study or you name one."""
    path = Path(folder).absolute()
    if StudyFiles(path).path("splits").exists():
        return StudyFiles(path)
    for studies in (path / RESULTS / "studies", path / "studies", path):
        found = {
            each.name: StudyFiles(each)
            for each in sorted(studies.glob("*"))
            if StudyFiles(each).path("splits").exists()
        }
        if study in found or (len(found) == 1 and study is None):
            return found[study or next(iter(found))]
        if found:
            raise InputError(f"{studies} holds the studies {', '.join(found)}. Name one of them as `study`.")
    raise InputError(f"{path} holds no study's results. They are in results/studies/<study> after a run.")


def _saved(table: pd.DataFrame, folder: Path) -> Path:
    """As a sheet, whose paths were relative to the current folder."""
    table = table.reset_index() if table.index.name and table.index.name not in table else table.copy()
    for name in table:
        if re.fullmatch(r"image|mask(_\d+)?", column_name(str(name))):
            table[name] = table[name].map(lambda path: path and str(Path(path).absolute()), na_action="ignore")
    table.to_csv(folder / "table.csv", index=False)
    return folder / "table.csv"


def predict(
    model: AnyPath, cohort: AnyPath | pd.DataFrame, *, coordinates: Coordinates = "lps", trust_code: bool = False
) -> pd.DataFrame:
    """Score nodules with an exported model, as `nodulelab predict` does: one row each, with a score or a reason.

    `cohort` is a table, a sheet of features, a patches folder, or a DataFrame with a table's columns. A model that
    holds a user's method runs that code, and is refused without `trust_code`.
    """
    with tempfile.TemporaryDirectory() as scratch:
        source = _saved(cohort, Path(scratch)) if isinstance(cohort, pd.DataFrame) else cohort
        scores = Path(scratch, "scores.parquet")
        call_module(
            "models.predict",
            os.fspath(model),
            os.fspath(source),
            scores,
            coordinates,
            "trusted" * trust_code,
            "parquet",
        )
        return pd.read_parquet(scores)
