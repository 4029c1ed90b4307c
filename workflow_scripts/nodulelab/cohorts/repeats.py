"""Finds an image that is listed under two patients, and a nodule that is listed twice."""

import json
from collections.abc import Iterator
from pathlib import Path

import pandas as pd


def _file_key(source: str) -> str:
    """Equal for one file, whether it is reached by another path or through a link."""
    details = json.loads(source)
    path = details["files"][0][0] if details["kind"] == "dicom" else details["path"]
    status = Path(path).stat()
    # Some network drives number no files.
    return f"{status.st_dev} {status.st_ino or Path(path).resolve()} {details.get('index')}"


def _images(rows: pd.DataFrame) -> pd.Series:
    """The pixels tell an image, under any name and in any format; where they are too plain, its file does."""
    plain = rows["digest"] == ""
    files = {source: _file_key(source) for source in rows["source"][plain].unique()}
    return rows["digest"].mask(plain, rows["source"].map(files))


def repeated_images(rows: pd.DataFrame) -> list[str]:
    listings = rows.assign(image=_images(rows)).drop_duplicates(["image", "patient_id"])
    return [
        "The same image is listed under different patients: "
        + " and ".join(f"{row.where} ({row.patient_id})" for row in group.itertuples())
        + ". Give one person one patient_id, or correct the image."
        for group in _sharing(listings, ["image"])
    ]


def _sharing(rows: pd.DataFrame, key: list[str]) -> Iterator[pd.DataFrame]:
    return (group for _, group in rows[rows.duplicated(key, keep=False)].groupby(key, dropna=False, sort=False))


def repeated_nodules(rows: pd.DataFrame) -> list[str]:
    """Two points in one voxel may be two candidates on one nodule, but then they have one label."""
    voxel = ["slice", "row", "column"]
    outlines = rows[["has_volume", "mask_start", "mask_shape", "mask_votes"]].to_numpy().tolist()
    rows = rows.assign(
        image=_images(rows),
        # A patch's nodule is at its centre, however it is outlined.
        outline=[hash(str(outline)) if in_volume else 0 for in_volume, *outline in outlines],
        **{axis: rows[axis].astype(float).round().mask(rows["has_mask"].astype(bool)) for axis in voxel},
    )
    problems = []
    for group in _sharing(rows, ["patient_id", "image", "outline", *voxel]):
        labels = group["label"] if group["label"].notna().any() else group["label_text"].str.casefold()
        disagree = labels.nunique() > 1 or group["ratings"].map(sorted).map(tuple).nunique() > 1
        has_mask = group["has_mask"].iloc[0]
        if not (disagree or has_mask):
            group = group[group[["x", "y", "z"]].round(2).duplicated(keep=False)]
        if len(group):
            what = ("image and mask" if has_mask else "image and point") if group["has_volume"].iloc[0] else "patch"
            problems.append(
                f"{' and '.join(group['where'])} have the same {what}{', but different labels' if disagree else ''}. "
                "Keep one row for each nodule, or correct the other."
            )
    return problems
