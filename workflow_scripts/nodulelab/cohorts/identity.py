"""Tells patients apart by their ids and their DICOM headers, within a cohort and between two."""

import hashlib
import re
from collections import Counter

import pandas as pd

from nodulelab.cohorts.names import id_key

# One person under more ids than this is less likely than an anonymiser that gave many people one id.
MOST_IDS_OF_ONE_PERSON = 3
PLACEHOLDER = re.compile(
    r"(anon(ym[a-z]*)?|deidentified|unknown|removed|redacted|none|null|na|noid|dummy|patient|id|0|x)*|123456?"
)
SERIAL = re.compile(r"(?:anon[a-z]*|patient|pat|pt|p|case|subject|sub|scan|series|s|id)?[-_]?0*(\d{1,4})")
# Marks the digest of a header id that only counts its cohort's patients, as another cohort's may too.
COUNTED = "counted "
SERIES_UID = r"\d+(?:\.\d+){4,}"
RELATIVE_PATH = r"(?i)[^/].*/.*|[^/]*\.(?:nii|gz|nrrd|nhdr|mha|mhd|hdr|img|dcm)"


def _keys(ids: pd.Series) -> pd.Series:
    return ids.map({name: id_key(name) for name in ids.unique()}).astype(str)


def _loose(key: str) -> str:
    """What is left of an id once Excel or a hurried hand has had it. Alone, it is no evidence."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", re.sub(r"[\W_]", "", key))


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:24] if key else ""


def header_digest(patient_id: str) -> str:
    return _digest(id_key(patient_id))


def _personal(ids: pd.Series, patients: pd.Series) -> pd.Series:
    """The keys of the ids that stand for one person; empty for those that anonymisation gave to many."""
    keys = _keys(ids)
    keys = keys.mask(keys.isin([key for key in keys.unique() if PLACEHOLDER.fullmatch(re.sub(r"[\W_]", "", key))]), "")
    sharers = patients.groupby(keys).transform("nunique")
    everyone = (sharers == patients.nunique()) | ((sharers > 2) & (sharers == patients[keys != ""].nunique()))
    common = (sharers > MOST_IDS_OF_ONE_PERSON) | ((sharers > 1) & everyone)
    # 000100 and 100 are the header's own id in two spellings, however small the cohort.
    pairs = set(zip(keys[common], patients[common], strict=True))
    spelt = [(key, patient) for key, patient in pairs if _loose(key) == _loose(id_key(patient))]
    spellings = Counter(key for key, _ in spelt)
    twice = patients.isin([patient for key, patient in spelt if spellings[key] > 1])
    return keys.mask(common & ~twice, "")


def header_digests(rows: pd.DataFrame) -> pd.Series:
    """Lets a later study recognise a DICOM PatientID, often a record number, without storing it."""
    keys = _personal(rows["header_patient_id"], rows["patient_id"])
    numbers = {key: int(match[1]) for key in keys.unique() if (match := SERIAL.fullmatch(key))}
    counted = numbers if {1, 2} <= set(numbers.values()) else {}
    return keys.map({key: COUNTED * (key in counted) + _digest(key) for key in keys.unique()}).astype(str)


def _under_several_ids(rows: pd.DataFrame, keys: pd.Series) -> list[pd.DataFrame]:
    listings = rows.assign(key=keys)[keys != ""].drop_duplicates(["key", "patient_id"])
    return [group for _, group in listings[listings.duplicated("key", keep=False)].groupby("key", sort=False)]


def _listed(group: pd.DataFrame) -> str:
    return " and ".join(f"{row.patient_id!r} ({row.where})" for row in group.itertuples())


def identity_problems(rows: pd.DataFrame) -> list[str]:
    """One person under two ids could be in the training and the test part at once."""
    problems = [
        f"The patients {_listed(group)} differ only in case, spacing or characters that look alike. "
        "Spell one patient one way."
        for group in _under_several_ids(rows, _keys(rows["patient_id"]))
    ]
    series = rows["scan_id"].astype(str)
    series = _personal(series.where(series.str.fullmatch(SERIES_UID), ""), rows["patient_id"])
    for column, what, keys in (
        ("header_patient_id", "DICOM PatientID", rows["header_digest"]),
        ("scan_id", "series", series),
    ):
        problems = problems or [
            f"The patients {_listed(group)} have the same {what}, {group[column].iloc[0]!r}. Give one person one "
            f"patient_id; if they are different people, correct the {what}."
            for group in _under_several_ids(rows, keys)
        ]
    return problems


def _scans(table: pd.DataFrame) -> pd.Series:
    """Without the ids that mean something only inside their own cohort."""
    scans = table["scan_id"].astype(str)
    local = scans.str.fullmatch(RELATIVE_PATH) | scans.str.lower().str.fullmatch(SERIAL.pattern)
    return scans.mask(local | (scans == table["nodule_id"]), "")


def _same_header(training: pd.DataFrame, external: pd.DataFrame) -> pd.Series:
    """Which external rows have a training patient's DICOM PatientID, in their own header or as their id."""
    ours, theirs = (table.get("header_digest", pd.Series("", table.index)) for table in (training, external))
    our_ids, their_ids = _keys(training["patient_id"]), _keys(external["patient_id"])
    plain = {digest for digest in ours if digest and not digest.startswith(COUNTED)}
    counted = {digest.removeprefix(COUNTED) for digest in ours if digest.startswith(COUNTED)}
    as_ids = {_digest(key) for key in our_ids if not SERIAL.fullmatch(key)}
    with_ids = set(zip(ours, our_ids.map(_loose), strict=True))
    return pd.Series(
        [
            digest.removeprefix(COUNTED) in plain
            or digest in counted
            or digest in as_ids
            or (_digest(key) in plain and not SERIAL.fullmatch(key))
            or (digest != "" and (digest, _loose(key)) in with_ids)
            for digest, key in zip(theirs, their_ids, strict=True)
        ],
        external.index,
        dtype=bool,
    )


def overlap_problems(training: pd.DataFrame, external: pd.DataFrame) -> list[str]:
    """Takes two nodule tables as the cohort stage stores them."""
    found = {}
    for what, ours, theirs in (
        ("patient ids", _keys(training["patient_id"]), _keys(external["patient_id"])),
        ("scans", _scans(training), _scans(external)),
        ("images", training["digest"], external["digest"]),
    ):
        found[what] = theirs[theirs.isin(set(ours) - {""})]
    headers = _same_header(training, external) & ~external.index.isin(found["patient ids"].index)
    found["DICOM PatientIDs"] = external["patient_id"][headers]
    return [
        f"The external cohort shares {shared.nunique()} {what} with the training cohort, such as that of patient "
        f"{external['patient_id'][shared.index[0]]!r}. Remove them"
        + ("; if they are different people, give them different ids." if what == "patient ids" else ".")
        for what, shared in found.items()
        if len(shared)
    ]
