"""Where the results of a cohort and of a study lie. Rules, jobs and the Python interface all ask here."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from nodulelab.guards.errors import InputError
from nodulelab.sampling.folds import Fold
from nodulelab.storage.files import read_json

if TYPE_CHECKING:
    import pandas as pd

RESULTS = Path("results")
# The tables that an evaluation makes of predictions.
EVALUATION = (
    *("metrics", "comparisons", "subgroups", "patient_metrics", "patient_comparisons"),
    *("confusion", "calibration", "decision_curves", "operating_points", "size_matched"),
)
EXPLANATION = ("importance", "feature_importance", "coefficients")


@dataclass(frozen=True)
class Files:
    folder: Path

    def path(self, table: str) -> Path:
        return self.folder / f"{table}.parquet"

    def read(self, table: str) -> pd.DataFrame:
        """Any table of this folder by its name, such as `splits`."""
        import pandas as pd

        if not self.path(table).is_file():
            raise InputError(f"{self.path(table)} does not exist. Has the study run up to that stage?")
        return pd.read_parquet(self.path(table))

    def staged(self, name: str) -> Path:
        """Where a job leaves what is published elsewhere, or shared through Snakemake's report."""
        return self.folder / ".staged" / name


class CohortFiles(Files):
    @classmethod
    def named(cls, name: str) -> Self:
        return cls(RESULTS / "cohorts" / name)

    @property
    def summary(self) -> Path:
        return self.folder / "cohort.json"

    @property
    def quality(self) -> Path:
        return self.folder / "quality.html"

    @property
    def headline(self) -> Path:
        return self.folder / "headline.txt"

    @property
    def sources(self) -> Path:
        return self.folder / "sources.json"

    def crops(self, crop: str, shard: int | str) -> Path:
        return self.folder / "crops" / crop / f"{shard}.npz"

    def features(self, crop: str, key: str, shard: int | str) -> Path:
        return self.folder / "features" / crop / key / f"{shard}.parquet"

    def features_of_copies(self, crop: str, key: str, shard: int | str) -> Path:
        # pandas skips folders that start with an underscore, so the set's folder opens as one table.
        return self.folder / "features" / crop / key / "_copies" / f"{shard}.parquet"

    def repeats(self, crop: str, key: str, shard: int | str) -> Path:
        return self.folder / "repeats" / crop / key / f"{shard}.parquet"

    def channels(self, crop: str, key: str, shard: int | str) -> Path:
        return self.folder / "channels" / crop / key / f"{shard}.npz"


class ClassifierFiles(Files):
    @property
    def fits(self) -> Path:
        return self.folder / "fits.skops"

    @property
    def final_fit(self) -> Path:
        return self.folder / "final.skops"


class Figures(Files):
    """What a test of the models gave: that of the study itself, or of its external cohort."""

    @property
    def predictions(self) -> pd.DataFrame:
        """Each model's score for each test nodule."""
        return self.read("predictions")

    @property
    def metrics(self) -> pd.DataFrame:
        """Each model's metrics, with 95% intervals."""
        return self.read("metrics")

    @property
    def patient_metrics(self) -> pd.DataFrame:
        """The same per patient, by each patient's highest score."""
        return self.read("patient_metrics")

    @property
    def comparisons(self) -> pd.DataFrame:
        """Paired differences in AUC."""
        return self.read("comparisons")

    @property
    def subgroups(self) -> pd.DataFrame:
        """The metrics within size bands and scanners, and under other label rules."""
        return self.read("subgroups")


class StudyFiles(Figures):
    """A study's results. Tables are read from disk each time that they are asked for."""

    @classmethod
    def named(cls, name: str) -> Self:
        return cls(RESULTS / "studies" / name)

    @property
    def splits(self) -> pd.DataFrame:
        """Each nodule's role in each fold."""
        return self.read("splits")

    @property
    def folds(self) -> list[Fold]:
        return [Fold(*pair) for pair in self.splits[["repeat", "fold"]].drop_duplicates().to_numpy().tolist()]

    @property
    def selection(self) -> pd.DataFrame:
        """Each nodule's label, or why it takes no part."""
        return self.read("selection")

    @property
    def importance(self) -> pd.DataFrame:
        """The AUC that is lost when a family of features is shuffled."""
        return self.read("importance")

    @property
    def external(self) -> Figures:
        return Figures(self.folder / "external")

    @property
    def choices(self) -> dict[str, Any]:
        """What was decided without the test patients; `put_forward` names the leading model."""
        return read_json(self.choices_file)

    @property
    def finding(self) -> str:
        """The sentences that open the report."""
        return self.headline.read_text(encoding="utf-8").strip()

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def submission(self) -> Path:
        """The folder with the Word file, figures and tables for a journal."""
        return self.folder / "submission"

    def model(self, name: str | None = None) -> Path:
        """The folder of an exported model, by default the leading one's."""
        return self.folder / "models" / (name or self.choices["put_forward"])

    @property
    def headline(self) -> Path:
        return self.folder / "headline.txt"

    @property
    def choices_file(self) -> Path:
        return self.folder / "choices.json"

    @property
    def cases(self) -> Path:
        """The key from the report's case numbers to the cohort's ids."""
        return self.folder / "cases.csv"

    @property
    def checks(self) -> Path:
        return self.folder / "checks.json"

    @property
    def exported(self) -> Path:
        return self.folder / "exported.json"

    def network(self, variant: str, fold: Fold) -> Path:
        return self.folder / "networks" / variant / fold.name

    def embedding(self, network: str, fold: Fold) -> Path:
        return self.folder / "embeddings" / network / f"{fold.name}.parquet"

    def features(self, fold: Fold) -> Path:
        return self.folder / "features" / f"{fold.name}.parquet"

    def classifier(self, model: str) -> ClassifierFiles:
        return ClassifierFiles(self.folder / "classifiers" / model)
