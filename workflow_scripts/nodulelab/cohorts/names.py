"""One spelling for a column, whether a table or a config names it."""

import re


def column_name(text: str) -> str:
    """`Patient ID` and `diameter (mm)` become `patient_id` and `diameter_mm`."""
    return re.sub(r"[\W_]+", "_", text.lower()).strip("_")
