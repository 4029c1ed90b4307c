"""How one training ended, and the choice among a swept network's variants."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from nodulelab.storage.files import read_json, write_json

WEIGHTS, HISTORY, SCORES, SUMMARY = "weights.safetensors", "history.parquet", "scores.parquet", "training.json"


@dataclass(frozen=True)
class Outcome:
    """`validation_score` is the kept epoch's AUC, or minus the loss for a network that does not classify.

    It is None if the training diverged, and `diverged` then says how.
    """

    validation_score: float | None
    epoch: int
    diverged: str | None
    device: str
    why_cpu: str | None = None

    def write(self, folder: Path) -> None:
        # `merit` is the name that the manual of release 0.2 gave the score.
        write_json(folder / SUMMARY, asdict(self) | {"merit": self.validation_score})

    @classmethod
    def read(cls, folder: str | Path) -> Self:
        stored = read_json(Path(folder) / SUMMARY)
        return cls(stored["merit"], stored["epoch"], stored["diverged"], stored["device"], stored.get("why_cpu"))


def best_variant(outcomes: Mapping[str, Outcome]) -> str | None:
    """The variant that validated best in one fold, or None if all diverged."""
    scores = {name: each.validation_score for name, each in outcomes.items() if each.validation_score is not None}
    return max(scores, key=scores.__getitem__, default=None)
