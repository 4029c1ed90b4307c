"""`nodulelab download`: LIDC-IDRI through idc-index, and LUNA16 from Zenodo."""

import hashlib
import shutil
import sys
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests
from tqdm import tqdm

from nodulelab.guards.errors import InputError
from nodulelab.runtime.job import log

ZENODO = "https://zenodo.org"
LUNA16_RECORDS = ("3723295", "4121926")
LUNA16_TABLES = ("annotations.csv", "candidates.csv", "evaluationScript.zip")
LIDC_XML = "https://www.cancerimagingarchive.net/wp-content/uploads/LIDC-XML-only.zip"
TIMEOUT_S = 60


@dataclass(frozen=True)
class Remote:
    name: str
    url: str
    size: int = 0
    md5: str | None = None


def fetch(remote: Remote, folder: Path) -> Path:
    """Continue a partial file; it takes its real name only once it is whole and its checksum right."""
    target = folder / remote.name
    if target.exists():
        return target
    partial = folder / f".{remote.name}.part"
    have = partial.stat().st_size if partial.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    with requests.get(remote.url, headers=headers, stream=True, timeout=TIMEOUT_S) as response:
        if response.status_code != requests.codes.range_not_satisfiable:
            response.raise_for_status()
            have = have if response.status_code == requests.codes.partial_content else 0
            progress = tqdm(desc=remote.name, total=remote.size or None, initial=have, unit="B", unit_scale=True)
            with partial.open("ab" if have else "wb") as file, progress:
                for chunk in response.iter_content(2**16):
                    progress.update(file.write(chunk))
    if remote.md5:
        with partial.open("rb") as stored:
            found = hashlib.file_digest(stored, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
        if found != remote.md5:
            partial.unlink()
            raise InputError(
                f"{remote.name} arrived damaged: its MD5 is {found}, not {remote.md5}. Run the command again."
            )
    return partial.replace(target)


def _done(remote: Remote, folder: Path) -> Path:
    return folder / f".{remote.name}.unpacked"


def obtain(remote: Remote, folder: Path) -> None:
    """Fetch a file; an archive is unpacked and then removed."""
    if _done(remote, folder).exists():
        return
    path = fetch(remote, folder)
    if path.suffix == ".zip":
        try:
            with zipfile.ZipFile(path) as archive:
                archive.extractall(folder)
        except zipfile.BadZipFile as error:
            path.unlink()
            raise InputError(f"{remote.name} arrived damaged: {error}. Run the command again.") from error
        _done(remote, folder).touch()
        path.unlink()


def confirm(what: str, size: float, room: float, folder: Path, agreed: bool) -> None:
    """`size` is what will be downloaded, and `room` what it takes on disk."""
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    free = shutil.disk_usage(existing).free
    log.info(
        "%s: %.2f GB to download, about %.2f GB on disk; %.0f GB are free.", what, size / 1e9, room / 1e9, free / 1e9
    )
    if not agreed and not (sys.stdin.isatty() and input("Go ahead? [y/N] ").strip().lower() in ("y", "yes")):
        raise InputError("Nothing was downloaded. Answer y, or add --yes.")
    folder.mkdir(parents=True, exist_ok=True)


def download_luna16(folder: Path, subsets: Sequence[int], agreed: bool, host: str = ZENODO) -> None:
    offered = {}
    for record in LUNA16_RECORDS:
        response = requests.get(f"{host}/api/records/{record}", timeout=TIMEOUT_S)
        response.raise_for_status()
        for file in response.json()["files"]:
            url = f"{host}/records/{record}/files/{file['key']}?download=1"
            offered[file["key"]] = Remote(file["key"], url, file["size"], file["checksum"].removeprefix("md5:"))
    wanted = [*LUNA16_TABLES, *(f"subset{number}.zip" for number in sorted(set(subsets)))]
    if absent := [name for name in wanted if name not in offered]:
        raise InputError(f"The LUNA16 records at {host} do not list {', '.join(absent)}.")
    pending = [offered[n] for n in wanted if not (folder / n).exists() and not _done(offered[n], folder).exists()]
    size = sum(remote.size for remote in pending)
    confirm("LUNA16 (CC BY 4.0; Setio et al. 2017)", size, 2 * size, folder, agreed)
    for name in wanted:
        obtain(offered[name], folder)


def download_lidc(folder: Path, patients: int, agreed: bool, client: Any, xml_url: str = LIDC_XML) -> None:
    """`client` is an `idc_index.IDCClient`. `patients` of 0 takes all."""
    index = client.index
    series = index[(index["collection_id"] == "lidc_idri") & (index["Modality"] == "CT")]
    chosen = sorted(series["PatientID"].unique())[: patients or None]
    series = series[series["PatientID"].isin(chosen)]
    if patients < 0 or series.empty:
        raise InputError("No series was selected: --patients must be 1 or more.")
    size = series["series_size_MB"].sum() * 1e6
    confirm(f"LIDC-IDRI (CC BY 3.0; Armato et al. 2011), {len(chosen)} patients", size, size, folder, agreed)
    obtain(Remote("LIDC-XML-only.zip", xml_url), folder)

    def incomplete() -> list[str]:
        return [
            row.SeriesInstanceUID
            for row in series.itertuples()
            if len(list((folder / row.PatientID / row.SeriesInstanceUID).glob("*.dcm"))) < row.instanceCount
        ]

    if pending := incomplete():
        client.download_from_selection(
            downloadDir=str(folder), seriesInstanceUID=pending, dirTemplate="%PatientID/%SeriesInstanceUID"
        )
    if pending := incomplete():
        raise InputError(
            f"{len(pending)} series are incomplete, such as {pending[0]}. Run the command again to continue."
        )


def main(source: str, folder: str, agreed: str, *parts: str) -> None:
    try:
        if source == "luna16":
            download_luna16(Path(folder), [int(part) for part in parts], agreed == "1")
        else:
            from idc_index import IDCClient

            download_lidc(Path(folder), int(parts[0]), agreed == "1", IDCClient())
    except OSError as error:
        raise InputError(f"The download stopped: {error}. Run the command again to continue.") from error
    log.info("Done. In config.yaml, this cohort is: {format: %s, path: %s}", source, folder)
