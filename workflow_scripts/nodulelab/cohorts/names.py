"""One spelling for a column or an id, wherever it is written."""

import re
import unicodedata
from collections.abc import Sequence

# Unicode files these under letters and marks, yet they print nothing.
BLANK = re.compile("[\u034f\u115f\u1160\u2800\u3164\ufe00-\ufe0f]")


def column_name(text: str) -> str:
    """`Patient ID` and `diameter (mm)` become `patient_id` and `diameter_mm`."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFC", text).lower()).strip("_")


def known_name(text: str, known: Sequence[str] = ()) -> str:
    """As `column_name`, but `PatientID` is `patient_id` too, and so for the other ids and the `known` names."""
    name = column_name(text)
    ours = (*known, "nodule_id", "patient_id", "series_uid")
    return next((each for each in ours if each.replace("_", "") == name.replace("_", "")), name)


def id_key(text: str) -> str:
    """Equal for ids that a person would take for the same. Leading zeros count: `007` is not `7`."""
    signs = ((sign, unicodedata.category(sign)) for sign in unicodedata.normalize("NFKC", text).casefold())
    visible = "".join("-" if kind == "Pd" else sign for sign, kind in signs if kind not in ("Cc", "Cf"))
    # pandas writes 7 as 7.0 once a column has a gap.
    return re.sub(r"^(\d+)\.0$", r"\1", "".join(BLANK.sub("", visible).split()))
