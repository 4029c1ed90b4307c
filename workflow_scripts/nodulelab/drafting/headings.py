"""Guesses which of a sheet's headings is which."""

import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import pandas as pd

from nodulelab.cohorts.cells import Sheet
from nodulelab.cohorts.decimals import MISSING
from nodulelab.cohorts.mapping import ColumnMap
from nodulelab.cohorts.names import column_name, known_name
from nodulelab.cohorts.sheet_files import readings
from nodulelab.cohorts.sheets import HEADER_WITHIN_ROWS, read_sheet
from nodulelab.guards.errors import InputError

ID = "(id|no|nr|num|number|code)"
# For headings in lower case and without any sign. The first pattern that fits is the likeliest.
SPELLINGS = {
    "patient_id": ["patientid", f"(patient|pat|pt|subject|participant){ID}?|pid|mrn", f"(case|study){ID}|case|id"],
    "nodule_id": ["noduleid", f"(annotation|nodule|lesion){ID}"],
    "label": [
        "label",
        "class|target|groundtruth|truth|(is)?malignant|malignancy|(is|lung)?cancer|benignmalignant",
        "(final)?(diagnosis|dx)|histology|(histo)?pathology|outcome",
    ],
    "ratings": ["ratings", "(malignancy)?ratings?|malignancy(score)?"],
    **{
        axis: [axis, f"(coord(inate)?|cent(er|re|roid)|pos(ition)?|world|voxel|lps|ras)?{axis}(coord|pos|mm|lps|ras)?"]
        for axis in "xyz"
    },
    "diameter_mm": ["diametermm", "(nodule|max|longest)?(diameter|size|longaxis)(in)?mm"],
    "site": ["site", f"(site|hospital|cent(er|re)|institution)({ID}|name)?"],
    "manufacturer": ["manufacturer", "scanner|vendor"],
    "slice_thickness_mm": ["slicethicknessmm", "slicethickness"],
    "mask_label": ["masklabel", "(segment|structure|roi)(name)?"],
    "series_uid": ["seriesuid", "seriesinstanceuid"],
}


def candidates(role: str, headings: Sequence[str]) -> list[str]:
    squeezed = {heading: column_name(heading).replace("_", "") for heading in headings}
    fitting = (heading for form in SPELLINGS[role] for heading, name in squeezed.items() if re.fullmatch(form, name))
    return list(dict.fromkeys(fitting))


def _header(path: Path) -> list[str]:
    """The row near the top of any worksheet that has the most known headings, and then the most words."""
    try:
        rows = [list(row) for reading in readings(path) for row in islice(reading.rows, HEADER_WITHIN_ROWS)]
    except InputError:
        raise
    except Exception as error:  # the workbook readers have no one exception for a damaged file
        raise InputError(f"{path} cannot be read as a table: {error}") from error

    def likeness(row: list[str]) -> tuple[bool, int, int]:
        words = [cell for cell in row if re.match(r"\W*[^\W\d]", cell)]
        return len(words) > 1, sum(bool(candidates(role, words)) for role in SPELLINGS), len(words)

    header = max(rows, key=likeness, default=[])
    if not likeness(header)[0]:
        raise InputError(f"{path} has no row of headings near its top. Save it as CSV or Excel, with one.")
    return [cell.strip() for cell in header if column_name(cell) and not re.search("[{}]", cell)]


def read_any_sheet(path: Path) -> tuple[Sheet, dict[str, pd.Series]]:
    """The sheet, and by heading the cells of each column that are not missing."""
    headings = _header(path)
    known = list(dict.fromkeys(each for role in SPELLINGS for each in candidates(role, headings)[:1])) or headings[:2]
    # Mapped columns tell the reader which row and worksheet are meant.
    sheet = read_sheet(path, [], ColumnMap({f"known_heading_{place}": each for place, each in enumerate(known)}))
    columns = {heading: sheet.text(known_name(heading)) for heading in headings if known_name(heading) in sheet}
    return sheet, {heading: cells[~cells.str.lower().isin(MISSING)] for heading, cells in columns.items()}
