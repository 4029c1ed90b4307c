"""Which files make up an image whose header and voxels may lie apart."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

PAIR_SUFFIXES = (".hdr", ".hdr.gz", ".img", ".img.gz")
NIFTI_SUFFIXES = (".nii", ".nii.gz", *PAIR_SUFFIXES)
VOLUME_SUFFIXES = (*NIFTI_SUFFIXES, ".nrrd", ".nhdr", ".mha", ".mhd")
MOST_LINES = 2**15


def is_volume(path: Path) -> bool:
    return path.name.lower().endswith(VOLUME_SUFFIXES)


def _lines(path: Path) -> Iterator[str]:
    try:
        with path.open("rb") as file:
            for line in islice(iter(lambda: file.readline(2**16), b""), MOST_LINES):
                yield os.fsdecode(line).strip()
    except OSError:
        return  # Opening the image says what is wrong.


def text_header(path: Path) -> tuple[dict[str, str], list[str]]:
    """The fields of a MetaImage or NRRD header, and the names of the other files that hold its voxels."""
    is_nrrd = path.suffix.lower() in (".nrrd", ".nhdr")
    fields, lines = {}, _lines(path)
    for line in lines:
        if is_nrrd and not line:
            break
        key, _, value = (part.strip() for part in line.partition(":" if is_nrrd else "="))
        fields[key] = value
        if key in ("ElementDataFile", "data file", "datafile"):
            if value.split()[:1] == ["LIST"]:
                return fields, [name for name in lines if name]
            return fields, [] if value.upper() == "LOCAL" else _numbered(value, fields)
    return fields, []


def _numbered(value: str, fields: dict[str, str]) -> list[str]:
    """`slice%03d.raw 1 40 1` stands for forty files. MetaImage may leave out the numbers, from the right."""
    match = re.fullmatch(r"([^%]*%\d{0,2}[di][^%]*?)((?:\s+-?\d+){0,4})", value)
    if match is None:
        return [value]
    numbers = [int(number) for number in match[2].split()]
    slices = fields.get("DimSize", "").rpartition(" ")[2]
    count = max(1, int(slices)) if slices.isdecimal() else 1
    first = numbers[0] if numbers else 1
    last = numbers[1] if len(numbers) > 1 else first + count - 1
    step = (numbers[2] if len(numbers) > 2 else (last - first) // count) or 1
    return [match[1] % number for number in range(first, last + (1 if step > 0 else -1), step)[:MOST_LINES]]


def _partners(path: Path) -> list[Path]:
    """The names that the other half of a .hdr and .img pair may have."""
    stem, _, suffix = re.sub(r"(?i)\.gz$", "", path.name).rpartition(".")
    other = "img" if suffix.lower() == "hdr" else "hdr"
    return [path.with_name(f"{stem}.{other.upper() if suffix.isupper() else other}{end}") for end in ("", ".gz")]


def files_of(path: Path) -> list[Path]:
    """The file with the header, then any others that hold the voxels."""
    name = path.name.lower()
    if name.endswith(PAIR_SUFFIXES):
        partners = _partners(path)
        partner = next((file for file in partners if file.is_file()), partners[0])
        return [path, partner] if name.endswith((".hdr", ".hdr.gz")) else [partner, path]
    if name.endswith(NIFTI_SUFFIXES) or not is_volume(path):
        return [path]
    return [path, *(path.parent / data for data in text_header(path)[1])]


def bearing_on(path: Path) -> list[str]:
    """Every path whose change, or arrival, could alter what is read from this one."""
    files = [path, *_partners(path)] if path.name.lower().endswith(PAIR_SUFFIXES) else files_of(path)
    return [str(file) for file in files]
