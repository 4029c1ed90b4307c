"""The scores that a study evaluates without fitting them: a column, a clinical model or a ready-made one."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SerializeAsAny, model_validator

import nodulelab.builtin.settings as builtin
from nodulelab.builtin.settings import Builtin, score_column
from nodulelab.cohorts.names import column_name
from nodulelab.guards.errors import suggestion
from nodulelab.methods.settings import Settings, Share

Column = Annotated[str, AfterValidator(column_name), Field(min_length=1)]
LUNG_RADS = re.compile(r"(?:lung ?rads|lr|category)? ?(?P<category>[0-3]|4(?: ?[abx])?)(?: ?[sc]){0,2}")
LUNG_RADS_RANKS = {"0": float("nan"), "1": 1, "2": 2, "3": 3, "4": 4, "4a": 4, "4b": 5, "4x": 6}


def word(value: Any) -> str:
    """One spelling for a cell or a setting: `Part-Solid` is `part solid`, 2.0 is `2`, and YAML's true is `yes`."""
    text = f"{value:.15g}" if isinstance(value, float) else str(value).casefold()
    text = " ".join(re.sub(r"(?<=\w)[-_/\u2013]+(?=\w)|[()]", " ", text).split())
    return {"true": "yes", "false": "no"}.get(text, re.sub(r"^(\d+)[.,]0$", r"\1", text))


def lung_rads_category(text: str) -> str | None:
    """A key of `LUNG_RADS_RANKS`, if the `word` is a category. The modifiers S and C say nothing of this nodule."""
    found = LUNG_RADS.fullmatch(text)
    return found["category"].replace(" ", "") if found else None


class Score(Settings):
    """Its values rise with malignancy."""

    @property
    def needed_columns(self) -> Sequence[str]:
        raise NotImplementedError

    @property
    def is_probability(self) -> bool:
        raise NotImplementedError

    @property
    def cut_off(self) -> float | None:
        """The threshold on the scale of its values: a nodule at or above it is called malignant."""
        raise NotImplementedError

    @property
    def builtins(self) -> Sequence[str]:
        return ()

    def for_cohort(self, columns: Collection[str]) -> Self:
        """These settings, with whatever they leave to the cohort filled in."""
        return self


class ExistingScore(Score):
    column: Column
    """The column that holds it: numbers, Lung-RADS categories, or the words of `order`."""
    higher: Literal["malignant", "benign"] = "malignant"
    """What a higher value means."""
    order: Annotated[list[Annotated[str, BeforeValidator(word)]], Field(min_length=2)] | None = None
    """The column's words from lowest to highest, such as `[low, medium, high]`."""
    threshold: float | str | None = None
    """The first value that is called malignant, written as in the column."""
    probability: bool = False
    """Whether the values are probabilities from 0 to 1, whose calibration can be judged."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.order and len(set(self.order)) < len(self.order):
            raise ValueError(f"order names a word twice: {', '.join(self.order)}.")
        if self.order and self.probability:
            raise ValueError("words are no probabilities. Remove 'order' or 'probability'.")
        threshold = self._threshold_as_number()
        if self.probability and threshold is not None and not 0 <= threshold <= 1:
            raise ValueError(f"the threshold {self.threshold} is no probability. Write 10% as 0.1.")
        return self

    def _threshold_as_number(self) -> float | None:
        if self.threshold is None:
            return None
        text = word(self.threshold)
        if self.order:
            if text not in self.order:
                raise ValueError(f"the threshold '{text}' is not in order. {suggestion(text, self.order)}")
            return self.order.index(text) + 1
        if not isinstance(self.threshold, str):
            return self.threshold
        if re.fullmatch(r"-?\d+(\.\d+)?", text):
            return float(text)
        if (category := lung_rads_category(text)) and category != "0":
            return LUNG_RADS_RANKS[category]
        raise ValueError(f"the threshold '{self.threshold}' is no number or Lung-RADS category. Words need 'order'.")

    def oriented(self, values: Any) -> Any:
        """Numbers from the column, turned so that they rise with malignancy."""
        if self.higher == "malignant":
            return values
        return 1 - values if self.probability else -values

    @property
    def needed_columns(self) -> Sequence[str]:
        return (self.column,)

    @property
    def is_probability(self) -> bool:
        return self.probability

    @property
    def cut_off(self) -> float | None:
        threshold = self._threshold_as_number()
        return None if threshold is None else float(self.oriented(threshold))


# Each input of a model, with the names under which a sheet may give it. The first that it has is taken.
NAMES: Mapping[str, tuple[str, ...]] = {
    "age": ("age",),
    "female": ("sex", "gender", "female", "male"),
    "family_history": ("family_history",),
    "emphysema": ("emphysema",),
    "smoked": ("smoking", "smoker"),
    "extrathoracic_cancer": ("extrathoracic_cancer",),
    "diameter_mm": ("diameter_mm",),
    "nodule_type": ("nodule_type",),
    "upper_lobe": ("upper_lobe", "lobe"),
    "nodule_count": ("nodule_count",),
    "spiculation": ("spiculation",),
}


class ClinicalModel(Score):
    """Its function takes a table of its `inputs`, and gives the log-odds of malignancy."""

    implemented_by: ClassVar[str]
    inputs: ClassVar[tuple[str, ...]]

    model: str
    """`brock` or `mayo`; or `builtin:ratings` or `builtin:candidates`, which take no `columns`."""
    columns: dict[Column, Column] = {}
    """The sheet's own column for any input that it names differently, such as `{age: Age_at_StudyDate}`."""
    threshold: Share | None = None
    """The probability from which a nodule is called malignant."""

    @model_validator(mode="after")
    def _known_inputs(self) -> Self:
        known = [name for each in self.inputs for name in NAMES[each]]
        for name in self.columns:
            if name not in known:
                raise ValueError(f"{self.model} has no input '{name}'. {suggestion(name, known)}")
        for each in self.inputs:
            if len(given := [name for name in NAMES[each] if name in self.columns]) > 1:
                raise ValueError(f"columns has {' and '.join(given)}, which say the same. Keep one.")
        return self

    def source(self, of: str) -> tuple[str, str] | None:
        """The name under which an input is given, and its column; or None while that is left to the cohort."""
        names = NAMES[of]
        given = [(name, self.columns[name]) for name in names if name in self.columns]
        return given[0] if given else (names[0], names[0]) if len(names) == 1 else None

    def for_cohort(self, columns: Collection[str]) -> Self:
        open_inputs = [NAMES[each] for each in self.inputs if self.source(each) is None]
        found = [next((name for name in names if name in columns), names[0]) for names in open_inputs]
        return self.model_copy(update={"columns": self.columns | {name: name for name in found}})

    @property
    def needed_columns(self) -> Sequence[str]:
        """Complete only after `for_cohort`, since an input such as the lobe has several usual names."""
        return [source[1] for source in map(self.source, self.inputs) if source]

    @property
    def is_probability(self) -> bool:
        return True

    @property
    def cut_off(self) -> float | None:
        return self.threshold


class Brock(ClinicalModel):
    implemented_by = "nodulelab.features.clinical:brock"
    inputs = (
        *("age", "female", "family_history", "emphysema"),
        *("diameter_mm", "nodule_type", "upper_lobe", "nodule_count", "spiculation"),
    )

    model: Literal["brock"] = "brock"


class Mayo(ClinicalModel):
    implemented_by = "nodulelab.features.clinical:mayo"
    inputs = ("age", "smoked", "extrathoracic_cancer", "diameter_mm", "upper_lobe", "spiculation")

    model: Literal["mayo"] = "mayo"


class BuiltinModel(Score):
    model: Builtin
    """A ready-made classifier."""
    threshold: Share | None = None
    """The probability from which a nodule is called positive."""

    @property
    def needed_columns(self) -> Sequence[str]:
        return (score_column(self.model),)

    @property
    def builtins(self) -> Sequence[str]:
        return (self.model,)

    @property
    def is_probability(self) -> bool:
        return True

    @property
    def cut_off(self) -> float | None:
        return self.threshold


CLINICAL_MODELS: Mapping[str, type[ClinicalModel]] = {"brock": Brock, "mayo": Mayo}


def score(given: Any) -> Score:
    if isinstance(given, Score):
        return given
    if not isinstance(given, Mapping) or ("model" in given) == ("column" in given):
        raise ValueError("give either a column or a model, such as {column: lung_rads} or {model: brock}.")
    if "column" in given:
        return ExistingScore.model_validate(given)
    name = str(given["model"]).strip().lower()
    if name in builtin.NAMES:
        return BuiltinModel.model_validate({**given, "model": name})
    if name not in CLINICAL_MODELS:
        known = [*CLINICAL_MODELS, *builtin.NAMES]
        raise ValueError(f"there is no clinical model '{given['model']}'. {suggestion(name, known)}")
    return CLINICAL_MODELS[name].model_validate(given)


AnyScore = Annotated[SerializeAsAny[Score], BeforeValidator(score)]
