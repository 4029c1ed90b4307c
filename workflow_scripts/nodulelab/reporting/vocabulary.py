"""The user's own words for classes, columns, models and cohorts."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from nodulelab.cohorts.names import column_name
from nodulelab.cohorts.words import as_word, word_key
from nodulelab.evaluation.settings import ACQUISITION, CHOSEN, SIZE
from nodulelab.features.settings import TableFeatures
from nodulelab.features.tables import categories
from nodulelab.planning.study import Study
from nodulelab.reporting.document import printable
from nodulelab.sampling.keeping import cell_keys, written
from nodulelab.sampling.labels import by_column

OUR_COLUMNS = {
    "diameter_mm": "diameter (mm)",
    "log_diameter": "natural logarithm of the diameter (mm)",
    "slice_thickness_mm": "slice thickness (mm)",
    "spacing_mm": "pixel size (mm)",
}
OUR_MODELS = {SIZE: "diameter alone", ACQUISITION: "acquisition alone"}
UNNAMED = ("negative", "positive")
MOST_WORDS = 3


@dataclass(frozen=True)
class Vocabulary:
    """`nodules` are the study's cohort, and `labels` those that the study gave them, in the same order."""

    study: Study
    cohort: Mapping[str, Any]
    nodules: pd.DataFrame
    labels: pd.Series

    def _given(self, name: str) -> str:
        names = self.study.report.names
        return printable(names.get(name) or {column_name(key): text for key, text in names.items()}.get(name, ""))

    @cached_property
    def rated(self) -> bool:
        return not by_column(self.nodules, self.study.labels)

    def label_words(self, label: int) -> list[str]:
        """What the cells of one class say, the commonest first."""
        cells = written(self.nodules, self.study.labels.column or "label")[self.labels.eq(label).fillna(False)]
        keys = cell_keys(cells)
        return [printable(as_word(cells[keys == key].mode()[0])) for key in keys.value_counts().index]

    def _class(self, label: int) -> str:
        words, column = self.label_words(label), self.study.labels.column or "label"
        if telling := [word for word in words if not re.fullmatch(r"yes|no|[a-z]|-?\d.*", word_key(word))]:
            return " or ".join(sorted(telling)) if len(telling) <= MOST_WORDS else UNNAMED[label]
        if column != "label":
            return f"{self.column(column)} {' or '.join(sorted(words))}"
        return ("non-nodule", "nodule")[label] if self.cohort["format"] == "luna16" else UNNAMED[label]

    @cached_property
    def classes(self) -> dict[int, str]:
        """By label."""
        if self.study.labels.classes == 5:
            return {rating: f"rated {rating}" for rating in range(1, 6)}
        if self.study.report.classes:
            return dict(enumerate(map(printable, self.study.report.classes)))
        if self.rated:
            return {0: "rated benign", 1: "rated malignant"}
        return {label: self._class(label) for label in (0, 1)}

    @property
    def lacks_names(self) -> bool:
        """Whether the labels give a class no name, or a clumsy one."""
        return not self.study.report.classes and any(
            name in UNNAMED or len(name) > 30 for name in self.classes.values()
        )

    @property
    def positive(self) -> str:
        """What a score is the probability of."""
        return self.classes[1] if len(self.classes) == 2 else "rated 4 or 5"

    def class_counts(self, labels: pd.Series) -> str:
        counts = labels.value_counts()
        return ", ".join(f"{counts.get(label, 0):,} {name}" for label, name in self.classes.items())

    def column(self, name: str) -> str:
        heading = printable(self.cohort.get("headings", {}).get(name, name))
        own = name.replace("_", " ") if heading == name else heading
        return self._given(name) or OUR_COLUMNS.get(name, own)

    def value(self, column: str, category: str) -> str:
        """A category of a fitted model, as the table spells it."""
        cells = self.nodules[column][categories(self.nodules[column]) == category] if column in self.nodules else ()
        return printable(as_word(cells.mode()[0]) if len(cells) else category)  # type: ignore[union-attr]

    def feature_set(self, feature: str) -> str | None:
        sets = [name for name in (*self.study.features, *self.study.networks) if feature.startswith(f"{name}_")]
        return max(sets, key=len, default=None)

    def feature(self, name: str) -> str:
        """A column of the table goes by its heading, and a computed feature by the name that its files give it."""
        owner = self.feature_set(name)
        if owner is None or not isinstance(self.study.features.get(owner), TableFeatures):
            return self._given(name) or printable(name)
        column, is_category, category = name.removeprefix(f"{owner}_").partition("=")
        return f"{self.column(column)} = {self.value(column, category)}" if is_category else self.column(column)

    def model(self, name: str) -> str:
        """For a table or a legend."""
        each_fold = name == CHOSEN and CHOSEN not in self.study.named_models
        return self._given(name) or ("chosen in each fold" if each_fold else OUR_MODELS.get(name, name))

    def the_model(self, name: str) -> str:
        """Within a sentence."""
        if name in OUR_MODELS:
            return self.model(name)
        if name == CHOSEN and CHOSEN not in self.study.named_models:
            return "the model chosen in each fold"
        return f"the {'score' if name in self.study.scores else 'model'} “{self.model(name)}”"

    def cohort_name(self, name: str) -> str:
        return self._given(name) or name
