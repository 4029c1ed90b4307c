"""How a study labels, splits and balances its nodules."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from nodulelab.imaging.settings import Range
from nodulelab.methods.settings import Count, Settings, Share
from nodulelab.sampling.folds import Fold

Copy = Literal["turn90", "turn180", "mirror"]


class Labels(Settings):
    statistic: Literal["mean", "median"] = "mean"
    """Combines the readers' ratings, rounded half up."""
    min_readers: Count = 1
    """Nodules with fewer ratings are left out."""
    rating_3: Literal["benign", "malignant", "drop"] = "benign"
    """The class of a 3. `drop` leaves out exactly 3, and calls anything above it malignant."""
    classes: Literal[2, 5] = 2
    """2, or 5 for the rounded rating itself."""
    diameter_mm: Range | None = None
    """`[smallest, largest]`. Not applied where one class has no sizes."""


class Split(Settings):
    scheme: Literal["kfold", "holdout"] = "kfold"
    """Cross-validation or hold-out."""
    folds: Annotated[int, Field(ge=2, le=100)] = 5
    """For `kfold`."""
    test: Share = 0.2
    """For `holdout`, the share that is tested."""
    validation: Share = 0.16
    """The share of all nodules on which networks, and the classifiers of their embeddings, are tuned."""
    repeats: Annotated[int, Field(ge=1, le=100)] | None = None
    """Times that the split is drawn anew. By default as often as the cohort's size needs;
    once with networks, for a hold-out and under `tuning: validation`."""
    protocol: Literal["grouped", "leaking"] = "grouped"
    """`leaking` splits rows at random after balancing, only to measure what that mistake is worth."""

    @property
    def test_share(self) -> float:
        return self.test if self.scheme == "holdout" else 1 / self.folds

    @property
    def leaks(self) -> bool:
        return self.protocol == "leaking"

    @property
    def known_folds(self) -> list[Fold]:
        """The folds that are certain before the cohort is read: all, unless `repeats` is left to its size."""
        count = self.folds if self.scheme == "kfold" else 1
        return [Fold(repeat, number) for repeat in range(self.repeats or 1) for number in range(count)]

    @model_validator(mode="after")
    def _leaves_training_patients(self) -> Self:
        if self.validation + self.test_share >= 0.95:
            raise ValueError("the validation and test shares leave next to nothing for training.")
        return self


class Balance(Settings):
    downsample: bool = False
    """Sample the larger classes down to the smallest."""
    copies: Annotated[list[Copy], AfterValidator(lambda names: list(dict.fromkeys(names)))] = []
    """Copies to add."""
    copies_of: Literal["all", "positives"] = "all"
    """Which nodules get them."""


class Needs(Settings):
    """What a study's methods need of its cohort."""

    columns: list[str]
    all_columns: bool
    masks: Literal["required", "optional"] | None
    size: bool
    pairwise: bool


class Facts(Settings):
    """What the nodules that a study takes turn out to have."""

    sizes: bool
    masks: bool
    volumes: bool
