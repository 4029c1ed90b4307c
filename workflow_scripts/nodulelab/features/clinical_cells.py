"""Reads clinical cells as hospitals write them, and refuses any that could mean two things."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nodulelab.cohorts.cells import as_numbers
from nodulelab.cohorts.decimals import MISSING
from nodulelab.features.clinical_settings import word

UNKNOWN = {word(text) for text in MISSING} | {"unknown", "missing", "not known", "not recorded"}
SOLID, PART_SOLID, NON_SOLID = 0, 1, 2


def words(cells: pd.Series) -> pd.Series:
    return pd.Series(["" if pd.isna(cell) else word(cell) for cell in cells.tolist()], cells.index, dtype=object)


@dataclass(frozen=True)
class Reading:
    """A column's numbers, NaN where a cell is missing or `refused`; and the `remedy` for those that are refused."""

    values: pd.Series
    refused: pd.Series
    remedy: str


@dataclass(frozen=True)
class Words:
    meanings: Mapping[str, float]
    remedy: str

    def read(self, cells: pd.Series) -> Reading:
        text = words(cells)
        return Reading(text.map(self.meanings).astype(float), ~text.isin({*self.meanings, *UNKNOWN}), self.remedy)


@dataclass(frozen=True)
class Numbers:
    """`unit` is a pattern that may follow the number."""

    remedy: str
    low: float = -np.inf
    high: float = np.inf
    whole: bool = False
    unit: str = ""

    def read(self, cells: pd.Series) -> Reading:
        missing = words(cells).isin(UNKNOWN)
        if pd.api.types.is_numeric_dtype(cells):
            values = pd.Series(cells.to_numpy(float, na_value=np.nan), cells.index)
        else:
            text = cells.astype(str).mask(missing, "").str.strip().str.lower()
            values = as_numbers(text.str.replace(rf"(\d) ?({self.unit})$", r"\1", regex=True))[0]
        valid = np.isfinite(values) & values.between(self.low, self.high) & ((values % 1 == 0) | (not self.whole))
        return Reading(values.where(valid), ~valid & ~missing, self.remedy)


def _meaning(value: float, listed: str) -> dict[str, float]:
    return dict.fromkeys(listed.split(", "), value)


YES_NO = _meaning(1, "1, yes, y, present, positive") | _meaning(0, "0, no, n, absent, negative, none")
SEXES = _meaning(1, "f, female, w, woman") | _meaning(0, "m, male, man")
SMOKING = (
    YES_NO
    | _meaning(1, "ever, former, current, ex, past, previous, quit, active, smoker")
    | _meaning(1, "ever smoker, former smoker, current smoker, ex smoker, exsmoker, past smoker, ever smoked")
    | _meaning(0, "never, never smoker, never smoked, non smoker, nonsmoker")
)
LOBES = _meaning(1, "rul, lul, ul, lingula") | _meaning(0, "rml, rll, lll, ml, ll")
LOBES |= {
    f"{side}{level}{lobe}": float(level == "upper")
    for side in ("", "right ", "left ", "r ", "l ")
    for level in ("upper", "middle", "lower")
    for lobe in ("", " lobe")
    # The left lung has no middle lobe: this may be the lingula, which belongs to the upper one.
    if not (side.startswith("l") and level == "middle")
}
TYPES = (
    _meaning(SOLID, "solid, sn")
    | _meaning(PART_SOLID, "part solid, partsolid, partly solid, partially solid, semi solid, semisolid, psn")
    | _meaning(PART_SOLID, "mixed, mixed ggo, mixed ggn, mixed ground glass, mggo, mggn")
    | _meaning(NON_SOLID, "non solid, nonsolid, nsn, ggo, ggn, pure ggo, pure ggn, pggo, pggn")
    | _meaning(NON_SOLID, "ground glass, groundglass, pure ground glass, ground glass opacity, ground glass nodule")
)
_YES_OR_NO = Words(YES_NO, "is neither yes nor no. Write yes and no, or 1 and 0.")
_SEX = Words(
    SEXES,
    "does not say which sex. Write F and M. For 0 and 1, say what 1 means with columns: {female: <column>} or "
    "{male: <column>}.",
)
_SMOKING = Words(SMOKING, "does not say whether the patient ever smoked. Write never, former or current; or yes or no.")

# By the name under which an input is given.
READERS: Mapping[str, Words | Numbers] = {
    "age": Numbers("is no adult's age. Write it in years, from 18 to 110.", 18, 110, unit="y|yrs?|years?"),
    "sex": _SEX,
    "gender": _SEX,
    "female": Words(YES_NO | SEXES, "does not say which sex. Write 1 for female and 0 for male, or F and M."),
    "male": Words(
        {text: 1 - value for text, value in YES_NO.items()} | SEXES,
        "does not say which sex. Write 1 for male and 0 for female, or F and M.",
    ),
    "family_history": _YES_OR_NO,
    "emphysema": Words(YES_NO | _meaning(1, "mild, moderate, severe"), _YES_OR_NO.remedy),
    "smoking": _SMOKING,
    "smoker": _SMOKING,
    "extrathoracic_cancer": _YES_OR_NO,
    "diameter_mm": Numbers("is no nodule's diameter. Write it in millimetres, from 1 to 200.", 1, 200, unit="mm"),
    "nodule_type": Words(TYPES, "does not say which type. Write solid, part-solid or non-solid."),
    "upper_lobe": Words(YES_NO | LOBES, "does not say whether the lobe is an upper one. Write yes and no, or 1 and 0."),
    "lobe": Words(LOBES, "does not say which lobe. Write RUL, RML, RLL, LUL or LLL; or upper, middle or lower."),
    "nodule_count": Numbers(
        "is no count of the scan's nodules. Write a whole number from 1 to 100, this nodule included.", 1, 100, True
    ),
    "spiculation": Words(
        YES_NO | _meaning(1, "spiculated") | _meaning(0, "not spiculated, non spiculated"),
        "is neither yes nor no. If it is a rating, decide from which one a nodule is spiculated, and write yes and no.",
    ),
}
