"""How a study splits and balances its nodules, and what it needs of them."""

from datetime import date
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from nodulelab.cohorts.names import column_name
from nodulelab.features.clinical_settings import AnyScore
from nodulelab.methods.settings import Distinct, Settings, Share
from nodulelab.sampling.folds import Fold
from nodulelab.sampling.label_settings import Keep, Labels

Copy = Literal["turn90", "turn180", "mirror"]


def _whole_date(given: object) -> object:
    """pydantic would take 20210101 for a number of seconds."""
    text = str(given).removesuffix(" 00:00:00")
    try:
        return date.fromisoformat(f"{text}-01-01" if len(text) == 4 else text)
    except ValueError:
        raise ValueError(f"'{given}' should be written with the year first, as 2021-03-25.") from None


class Split(Settings):
    scheme: Literal["kfold", "holdout", "given", "by_column", "by_date"] = "kfold"
    """Cross-validation; a hold-out; as `column` says; each of its values left out in turn; or tested from a date on."""
    column: Annotated[str, AfterValidator(column_name)] | None = None
    """For the last three schemes: the column with `train`, `validation` or `test`, with the site, or with the date."""
    cutoff: Annotated[date, BeforeValidator(_whole_date)] | None = None
    """For `by_date`, the first day that is tested, such as `2021-01-01`."""
    date_order: Literal["day_first", "month_first"] | None = None
    """How to read 01/02/2021, where the column's other dates do not tell."""
    folds: Annotated[int, Field(ge=2, le=100)] = 5
    """For `kfold`."""
    test: Share = 0.2
    """For `holdout`, the share that is tested."""
    validation: Share = 0.16
    """The share of all nodules on which networks, and the classifiers of their embeddings, are tuned."""
    repeats: Annotated[int, Field(ge=1, le=100)] | None = None
    """Times that the split is drawn anew. By default as often as the cohort's size needs;
    once with networks, for other schemes than `kfold`, and under `tuning: validation`."""
    protocol: Literal["grouped", "leaking"] = "grouped"
    """`leaking` splits rows at random after balancing, only to measure what that mistake is worth."""

    @property
    def test_share(self) -> float:
        return {"holdout": self.test, "kfold": 1 / self.folds}.get(self.scheme, 0)

    @property
    def leaks(self) -> bool:
        return self.protocol == "leaking"

    @property
    def known_folds(self) -> list[Fold]:
        """The folds that are certain before the cohort is read: all, unless its size or its sites decide."""
        count = self.folds if self.scheme == "kfold" else 1
        return [Fold(repeat, number) for repeat in range(self.repeats or 1) for number in range(count)]

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if (self.column is None) != (self.scheme in ("kfold", "holdout")):
            raise ValueError("the schemes given, by_column and by_date need a 'column', and the others take none.")
        if (self.cutoff is None) == (self.scheme == "by_date"):
            raise ValueError("the scheme by_date needs a 'cutoff', and the others take none.")
        if self.column and self.leaks:
            raise ValueError("the leaking protocol draws its split at random, not from a column.")
        if self.validation + self.test_share >= 0.95:
            raise ValueError("the validation and test shares leave next to nothing for training.")
        return self


class Balance(Settings):
    downsample: bool = False
    """Sample the larger classes down to the smallest."""
    copies: Annotated[list[Copy], Distinct] = []
    """Copies to add."""
    copies_of: Literal["all", "positives"] = "all"
    """Which nodules get them."""


class Sampling(Settings):
    """All that decides a study's folds and rows."""

    labels: Labels
    keep: Keep
    split: Split
    balance: Balance
    learn_from_ratings: bool
    seed: int
    needs_validation: bool


class Needs(Settings):
    """What a study's methods need of the nodules that its `labels` and `keep` take."""

    labels: Labels
    keep: Keep
    columns: list[str]
    all_columns: bool
    withheld: list[str]
    batches: list[str]
    scores: dict[str, AnyScore]
    builtins: list[str] = []
    masks: Literal["required", "optional"] | None
    size: bool
    pairwise: bool


class Facts(Settings):
    """What the nodules that a study takes turn out to have."""

    sizes: bool
    masks: bool
    outlines: bool = False
    volumes: bool
