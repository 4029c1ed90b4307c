"""Each file is read in a process with capped memory and processor time, which an attempt to believe it would pass."""

import gzip
import io
import os
import struct
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from builders import NOT_OUTLINED, ROOT, execute, needs_of, point, save, save_dicom, save_patches, volume
from nodulelab.cohorts.cohort import read_cohort
from nodulelab.cohorts.sheets import read_sheet
from nodulelab.features.requirements import Table, check_study
from nodulelab.guards import limits
from nodulelab.guards.errors import InputError

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (40, 40))
from pathlib import Path
from nodulelab.cohorts.cohort import read_cohort
from nodulelab.guards.errors import InputError
try:
    read_cohort(Path(sys.argv[2]), {"format": sys.argv[1]})
except InputError as error:
    print(error)
"""
ENTITIES = '<!ENTITY e0 "nodule">' + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))


def refusal(kind, path):
    variables = os.environ | {"PYTHONPATH": str(ROOT / "workflow_scripts"), "OMP_NUM_THREADS": "1"}
    return execute(path.parent, sys.executable, "-c", CAPPED, kind, path, environment=variables)


def listing(image):
    table = image.parent / "t.csv"
    pd.DataFrame([{"patient_id": "P", "image": image.name, "label": 1, **point((5, 9, 9))}]).to_csv(table)
    return table


def workbook(path, **cells):
    book = openpyxl.Workbook()
    book.active.append(["patient_id", "image", "label", "x", "y", "z"])
    book.active.append(["P", "a.nrrd", 1, 0, 0, 0])
    for place, value in cells.items():
        book.active[place] = value
    book.save(path)
    return path


def with_member(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, change(content) if member == name else content)


def claim_unpacked_size(path, size):
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("more", "")
        archive.getinfo("more").file_size = size


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha", "dicom"])
def test_an_image_of_absurd_size(tmp_path, name):
    path = tmp_path / name
    if name == "dicom":
        save_dicom(path, volume(), Rows=65535, Columns=65535, change=lambda _, d: d.update({"Rows": 65535}))
    elif name == "a.nii.gz":
        content = bytearray(gzip.decompress(save(volume(), path).read_bytes()))
        struct.pack_into("<3h", content, 42, 30000, 30000, 30000)
        path.write_bytes(gzip.compress(content))
    else:
        path.write_bytes(save(volume(), path).read_bytes().replace(b"44 40 12", b"90000 90000 90000", 1))
    assert "voxels; the limit is 2,147,483,648" in refusal("table", listing(path))


def test_patches_of_absurd_size(tmp_path):
    save_patches(tmp_path / "p", 2)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<i2", "fortran_order": False, "shape": (4, 10**5, 10**5)})
    with_member(tmp_path / "p/patches.npz", "image.npy", lambda _: header.getvalue())
    assert "cannot read 'image'" in refusal("patches", tmp_path / "p")
    claim_unpacked_size(tmp_path / "p/patches.npz", 2**40)
    assert "larger than the limit, 16 GB" in refusal("patches", tmp_path / "p")


def test_xml_entities_and_size(tmp_path):
    save_dicom(tmp_path / "lidc", volume())
    header = "<ResponseHeader><SeriesInstanceUid>&e10;</SeriesInstanceUid></ResponseHeader>"
    (tmp_path / "lidc/a.xml").write_text(f"<!DOCTYPE a [{ENTITIES}]><LidcReadMessage>{header}</LidcReadMessage>")
    with (tmp_path / "lidc/b.xml").open("wb") as file:
        file.truncate(limits.XML_BYTES + 1)
    said = refusal("lidc", tmp_path / "lidc")
    assert "a.xml cannot be read" in said
    assert "b.xml is larger than the limit of 50 MB" in said


def test_workbooks_that_unfold(tmp_path):
    path = tmp_path / "t.xlsx"
    assert "passes the limit for a table" in refusal("table", workbook(path, XFD1048576="far"))
    claim_unpacked_size(workbook(path), 2**40)
    assert "larger than the limit for a table" in refusal("table", path)
    declared = f"<!DOCTYPE a [{ENTITIES}]>".encode()
    with_member(workbook(path), "xl/worksheets/sheet1.xml", lambda xml: declared + xml.replace(b"<v>1", b"<v>&e10;"))
    assert "t.xlsx cannot be read as a table" in refusal("table", path)


@pytest.mark.parametrize(("row", "count"), [("P,a\n", 3_000_001), ("," * 20_000 + "\n", 1)], ids=["long", "wide"])
def test_a_table_with_too_many_cells(tmp_path, row, count):
    (tmp_path / "t.csv").write_text("patient_id,image\n" + row * count)
    assert "passes the limit for a table, 3,000,000 rows" in refusal("table", tmp_path / "t.csv")


@given(st.floats(0, 1), st.binary(max_size=8), st.booleans())
def test_a_damaged_workbook_gives_its_table_or_a_clear_error(tmp_path_factory, share, noise, inside):
    def damaged(content):
        place = int(share * len(content))
        return content[:place] + noise + content[place + 4 :]

    path = workbook(tmp_path_factory.mktemp("book") / "t.xlsx")
    if inside:
        with_member(path, "xl/worksheets/sheet1.xml", damaged)
    else:
        path.write_bytes(damaged(path.read_bytes()))
    try:
        assert len(read_sheet(path, ["patient_id"]).cells) == 1
    except InputError as error:
        assert "t.xlsx" in str(error)


@pytest.mark.parametrize("whole_file", [True, False])
def test_a_pickle_among_the_patches_is_never_run(tmp_path, whole_file):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    save_patches(tmp_path, 2)
    if whole_file:
        pd.to_pickle(Marker(), tmp_path / "patches.npz")
    else:
        np.savez(tmp_path / "patches.npz", nodule_id=np.array([Marker()]))
    with pytest.raises(InputError, match="cannot read 'nodule_id'"):
        read_cohort(tmp_path, {"format": "patches"})
    assert not (tmp_path / "ran").exists()


def test_classifiers_that_compare_all_pairs_are_limited():
    numbers = np.arange(50_001)
    many = pd.DataFrame({"nodule_id": numbers, "patient_id": numbers, "label": numbers % 2})
    many = many.assign(diameter_mm=8, has_mask=True, has_volume=True, **NOT_OUTLINED)

    def check(nodules, pairwise):
        return check_study(Table(nodules), [], needs_of(pairwise=pairwise))

    with pytest.raises(InputError, match="limited to 50,000; this study has 50,001"):
        check(many, pairwise=True)
    assert check(many[1:], pairwise=True) == check(many, pairwise=False)
