"""Which nodules a study keeps, and what gives each its class."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from nodulelab.cohorts.names import column_name
from nodulelab.cohorts.words import as_word, word_key
from nodulelab.imaging.settings import Range
from nodulelab.methods.settings import Count, Settings


def _word(given: object) -> str:
    if given is None or isinstance(given, Mapping | list) or not as_word(given):
        raise ValueError(f"{given!r} is no value of a cell. Write words or numbers, in quotes if need be.")
    return as_word(given)


Word = Annotated[str, BeforeValidator(_word)]
Column = Annotated[str, BeforeValidator(_word), AfterValidator(column_name)]


class Labels(Settings):
    column: Column | None = None
    """The column that holds the classes. By default `label`, or else the ratings decide."""
    positive: list[Word] = []
    """Its values that are positive. By default `1`, `malignant`, `yes` and their like."""
    negative: list[Word] = []
    """Its values that are negative. By default `0`, `benign`, `no` and their like."""
    ignore: list[Word] = []
    """Its values whose nodules are left out. A value in none of the three lists stops the study."""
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

    @property
    def has_own_words(self) -> bool:
        """Whether the study chooses its column or words, so that ratings cannot stand in for them."""
        return bool(self.column or self.positive or self.negative or self.ignore)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        lists = [set(map(word_key, words)) for words in (self.positive, self.negative, self.ignore)]
        if twice := sorted(key for key in set().union(*lists) if sum(key in keys for keys in lists) > 1):
            raise ValueError(f"'{twice[0]}' may be in only one of positive, negative and ignore.")
        if self.has_own_words and self.classes == 5:
            raise ValueError("five classes come from the ratings, and take no column, positive, negative or ignore.")
        if self.column == "ratings":
            raise ValueError("ratings become classes by statistic and rating_3. Leave 'column' out.")
        return self


class Bounds(Settings):
    min: float | None = None
    """The smallest value that is kept."""
    max: float | None = None
    """The largest value that is kept."""

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give a 'min', a 'max' or both.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min, {self.min:g}, is above max, {self.max:g}.")
        return self


def _condition(given: Any) -> Any:
    """Tells the three forms apart, so that a mistake gets one message and not three."""
    if isinstance(given, Mapping | Bounds):
        return Bounds.model_validate(given)
    if isinstance(given, str) and given.strip().lower() == "given":
        return "given"
    if given is None or given == []:
        raise ValueError("give the values to keep, {min: ..., max: ...}, or the word given.")
    return [_word(value) for value in (given if isinstance(given, list | tuple) else [given])]


Condition = Annotated[list[str] | Bounds | Literal["given"], BeforeValidator(_condition)]
Keep = dict[Column, Condition]
