"""Quotes, worksheets, encodings and numbers, as the sheet reader sees them."""

import csv
import gzip
import struct

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodulelab.cohorts.cells import as_numbers
from nodulelab.cohorts.cohort import read_cohort
from nodulelab.cohorts.sheets import read_sheet
from nodulelab.guards import limits
from nodulelab.guards.errors import InputError


def written(folder, rows, separator=",", encoding="utf-8"):
    with (folder / "t.csv").open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=separator).writerows(rows)
    return folder / "t.csv"


def cohort_of(path):
    return read_cohort(path, {"format": "features"}, labelled=False)


def with_columns(folder, separator, **columns):
    rows = [[f"P{number}", *row] for number, row in enumerate(zip(*columns.values(), strict=True))]
    return cohort_of(written(folder, [["patient_id", *columns], *rows], separator))


@pytest.mark.parametrize("separator", [",", ", ", ";", "\t"])
@pytest.mark.parametrize("place", [0, 2, 4])
@pytest.mark.parametrize(
    "notes",
    [{5: '"big'}, {5: '"big', 9: '"small'}, {5: '"big', 6: 'about 1"'}, {5: '"', 11: '"'}, {5: '"a', 8: '"b c"'}],
    ids=str,
)
def test_a_quote_that_swallows_rows_is_refused_by_line(tmp_path, separator, place, notes):
    rows = [["patient_id", "label", "age", "size"], *([f"P{number}", "1", "60", "7"] for number in range(12))]
    for number, row in enumerate(rows):
        row.insert(place, notes.get(number, "note"))
    (tmp_path / "t.csv").write_text("".join(separator.join(row) + "\n" for row in rows))
    with pytest.raises(InputError, match=r"t\.csv line 6: the quote in '\""):
        read_sheet(tmp_path / "t.csv", ["patient_id"])


@pytest.mark.parametrize("rest", ["P2\n", "P2,0,note\n" * 20_000], ids=["a short row", "a long table"])
def test_a_quote_that_never_closes(tmp_path, rest):
    (tmp_path / "t.csv").write_text(f'patient_id,label,note\nP1,1,"big\n{rest}')
    with pytest.raises(InputError, match="line 2: the quote in '\"big'"):
        read_sheet(tmp_path / "t.csv", ["patient_id"])


def test_quotes_that_lose_no_row_are_read(tmp_path):
    (tmp_path / "t.csv").write_text('patient_id,note\nP1,1" wide\nP2,"a" b\nP3,"open\n\n')
    assert read_sheet(tmp_path / "t.csv", ["patient_id"]).text("note").tolist() == ['1" wide', "a b", "open"]


NOTES = st.lists(st.sampled_from(["left", ", ", "; ", "\n", '"', "lobe 3"]), max_size=12).map("".join)


@given(st.lists(st.tuples(NOTES, NOTES), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_well_quoted_notes_of_several_lines_are_read(tmp_path_factory, notes, separator):
    rows = [["first", "patient_id", "label", "last"], *([first, "P", "1", last] for first, last in notes)]
    sheet = read_sheet(written(tmp_path_factory.mktemp("notes"), rows, separator), ["patient_id"])
    assert sheet.text("last").tolist() == [last.strip() for _, last in notes]


@given(
    st.text("äöüßéèçñøåÄÉ€µ°½ab/ ", min_size=1, max_size=12),
    st.sampled_from(["cp1252", "utf-8", "utf-8-sig", "utf-16"]),
)
def test_short_western_text_survives_each_of_excels_encodings(tmp_path_factory, word, encoding):
    path = written(tmp_path_factory.mktemp("text"), [["patient_id"], [f"a{word}z"]], encoding=encoding)
    assert read_sheet(path, ["patient_id"]).text("patient_id").tolist() == [f"a{word}z"]


@given(st.text(st.characters(min_codepoint=0xA1, exclude_categories=["Cs"]), min_size=1, max_size=30))
def test_any_utf8_is_read_as_utf8(tmp_path_factory, word):
    path = written(tmp_path_factory.mktemp("text"), [["patient_id"], [f"a{word}z"]])
    assert read_sheet(path, ["patient_id"]).text("patient_id").tolist() == [f"a{word}z"]


def save_xlsx(path, sheets):
    book = openpyxl.Workbook()
    for title, (state, rows) in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = ("visible", "hidden", "veryHidden")[state]
        for row in rows:
            sheet.append(row)
    book.save(path)


def save_xls(path, sheets):
    """The few records of Excel 95's format that a workbook of text needs."""

    def record(kind, body=b""):
        return struct.pack("<HH", kind, len(body)) + body

    def part(kind, records):
        return record(0x809, struct.pack("<4H", 0x500, kind, 0, 1995)) + b"".join(records) + record(0x0A)

    def cells(rows):
        for number, row in enumerate(rows):
            for place, text in enumerate(row):
                yield record(0x204, struct.pack("<4H", number, place, 0, len(text)) + text.encode())

    def directory(offsets):
        entries = zip(offsets, sheets.items(), strict=False)
        bodies = [struct.pack("<I3B", at, state, 0, len(title)) + title.encode() for at, (title, (state, _)) in entries]
        return part(5, [record(0x42, struct.pack("<H", 1252)), *(record(0x85, body) for body in bodies)])

    parts = [part(0x10, cells(rows)) for _, rows in sheets.values()]
    offsets = np.cumsum([len(directory([0] * len(parts))), *map(len, parts)])
    path.write_bytes(directory(offsets) + b"".join(parts))


@pytest.mark.parametrize(("name", "save"), [("t.xlsx", save_xlsx), ("t.xls", save_xls)])
def test_hidden_sheets_are_passed_over_and_two_visible_tables_are_named(tmp_path, name, save):
    path, header = tmp_path / name, ["patient_id", "label"]
    old, new = [header, ["P1", "0"]], [header, ["P1", "1"]]
    save(path, {"old": (1, old), "older": (2, old), "blank form": (0, [header]), "new": (0, new)})
    assert read_sheet(path, ["patient_id"]).text("label").tolist() == ["1"]
    save(path, {"old": (0, old), "new": (0, new)})
    with pytest.raises(InputError, match="the sheets 'old' and 'new' could each be the table"):
        read_sheet(path, ["patient_id"])
    save(path, {"old": (1, old), "cover": (0, [["About"]])})
    with pytest.raises(InputError, match="no column 'patient_id' in a visible sheet"):
        read_sheet(path, ["patient_id"])


COMMAS, POINTS = ["850", "1,234", "12,500"], ["850", "1.234", "12.500"]
THOUSANDS, DECIMALS = [850, 1234, 12500], [850, 1.234, 12.5]


@pytest.mark.parametrize(
    ("separator", "cells", "other", "expected"),
    [
        (",", COMMAS, "6.5", THOUSANDS),
        (",", COMMAS, "6", THOUSANDS),
        (",", COMMAS, "6,5", DECIMALS),
        (",", POINTS, "6", DECIMALS),
        (";", COMMAS, "6", DECIMALS),
        (";", POINTS, "6,5", THOUSANDS),
        (";", POINTS, "6.5", DECIMALS),
        ("\t", COMMAS, "6.5", THOUSANDS),
        ("\t", COMMAS, "6,5", DECIMALS),
        ("\t", ["0.850", "1.234", "12.500"], "6,5", [0.85, 1.234, 12.5]),
        ("\t", ["8.500", "1.234", "12.500"], "6", [8.5, 1.234, 12.5]),
        (";", ["850", "1,234", "1,250,000"], "6", [850, 1234, 1250000]),
    ],
)
def test_a_table_has_one_number_convention(tmp_path, separator, cells, other, expected):
    assert with_columns(tmp_path, separator, volume=cells, other=[other] * 3).nodules["volume"].tolist() == expected


@pytest.mark.parametrize(
    ("separator", "cells", "other"),
    [("\t", COMMAS, "6"), ("\t", POINTS, "6"), (";", POINTS, "6"), (";", COMMAS, "6.5"), (",", POINTS, "6,5")],
)
def test_what_stays_ambiguous_is_never_a_number(tmp_path, separator, cells, other):
    cohort = with_columns(tmp_path, separator, volume=cells, other=[other] * 3)
    assert cohort.unreadable_columns["volume"].startswith(f"t.csv row 3: volume = '{cells[1]}' could be decimals or")
    assert as_numbers(cohort.nodules["volume"])[1].tolist() == [False, True, True]


def test_ids_and_notes_are_no_evidence_and_a_stray_word_spoils_only_its_cell(tmp_path):
    columns = {"lesion_id": ["1", "2", "3,1,2"], "note": ["1.5", "see above", "grown"], "other": ["6,5"] * 3}
    cohort = with_columns(tmp_path, ";", volume=["850", "1.234", "large"], **columns)
    np.testing.assert_array_equal(as_numbers(cohort.nodules["volume"])[0], [850, 1234, np.nan])
    assert list(cohort.unreadable_columns) == ["volume"]


def test_a_size_is_never_a_thousand_millimetres(tmp_path):
    cohort = with_columns(tmp_path, ",", diameter_mm=["8", "12,500"], other=["6.5", "7"])
    assert cohort.nodules["diameter_mm"].tolist() == [8, 12.5]


def test_a_workbooks_numbers_are_certain_and_its_text_is_not(tmp_path):
    rows = [["patient_id", "typed", "true"], ["P1", "850", 850], ["P2", "1,234", 1.234]]
    save_xlsx(tmp_path / "t.xlsx", {"s": (0, rows)})
    cohort = cohort_of(tmp_path / "t.xlsx")
    assert cohort.nodules["true"].tolist() == [850, 1.234]
    assert list(cohort.unreadable_columns) == ["typed"]


@given(
    st.lists(st.integers(-(10**10), 10**10), min_size=1, max_size=6),
    st.integers(0, 4),
    st.sampled_from([("", "."), (",", "."), ("'", "."), ("", ","), (".", ","), ("\u202f", ",")]),
    st.sampled_from(";\t|"),
)
def test_numbers_in_any_locale_are_right_or_refused(tmp_path_factory, wholes, digits, marks, separator):
    values = [whole / 10**digits for whole in wholes]
    cells = [f"{value:,.{digits}f}".translate({ord(","): marks[0], ord("."): marks[1]}) for value in values]
    other = [f"6{marks[1]}5"] * len(cells)
    cohort = with_columns(tmp_path_factory.mktemp("locale"), separator, volume=cells, other=other)
    if cohort.unreadable_columns:
        assert (marks, separator) == ((",", "."), ";") or (marks[0] in ".," and digits == 0)
    else:
        assert cohort.nodules["volume"].tolist() == values


def test_separate_numbers_in_a_cell_are_not_run_together():
    assert as_numbers(pd.Series(["3 4 4", "12 5", "1 480", "1-2"]))[1].tolist() == [True, True, False, True]


def test_a_packed_table_is_limited_by_its_unpacked_size(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TABLE_BYTES", 1000)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"patient_id\n" + b"P\n" * 1000))
    with pytest.raises(InputError, match="larger than the limit for a table"):
        read_sheet(tmp_path / "t.csv.gz", ["patient_id"])
