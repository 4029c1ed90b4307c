"""`nodulelab download`: LIDC-IDRI through idc-index, and LUNA16 from Zenodo."""

import errno
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nodulelab.cohorts.transfer import Remote, UnpackingError, move_in, obtain, request, unpacked_mark
from nodulelab.guards.errors import InputError, stop_on
from nodulelab.runtime.job import log

ZENODO = "https://zenodo.org"
LUNA16_RECORDS = ("3723295", "4121926")
LUNA16_TABLES = ("annotations.csv", "candidates.csv", "evaluationScript.zip")
LIDC_XML = "https://www.cancerimagingarchive.net/wp-content/uploads/LIDC-XML-only.zip"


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
        response = request(f"{host}/api/records/{record}")
        response.raise_for_status()
        for file in response.json()["files"]:
            url = f"{host}/records/{record}/files/{file['key']}?download=1"
            offered[file["key"]] = Remote(file["key"], url, file["size"], file["checksum"].removeprefix("md5:"))
    wanted = [*LUNA16_TABLES, *(f"subset{number}.zip" for number in sorted(set(subsets)))]
    if absent := [name for name in wanted if name not in offered]:
        raise InputError(f"The LUNA16 records at {host} do not list {', '.join(absent)}.")
    pending = [
        offered[n] for n in wanted if not (folder / n).exists() and not unpacked_mark(offered[n], folder).exists()
    ]
    size = sum(remote.size for remote in pending)
    confirm("LUNA16 (CC BY 4.0; Setio et al. 2017)", size, 2 * size, folder, agreed)
    packed = []
    for name in wanted:
        try:
            obtain(offered[name], folder)
        except UnpackingError as error:
            packed.append(str(error))
    stop_on(packed)


@contextmanager
def _idc_failures() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # idc-index and the tools that it calls share no kind of exception
        raise InputError(
            f"idc-index stopped: {str(error) or type(error).__name__}\nFree some space if the disk is full, or check "
            "the network, and run the command again. Whole series are kept."
        ) from error


def _settle(series: Any, staging: Path, folder: Path) -> list[str]:
    """Move the series that have arrived whole into place, and list those still to come."""
    pending = []
    for row in series.itertuples():
        arriving, target = (root / row.PatientID / row.SeriesInstanceUID for root in (staging, folder))
        if len(list(arriving.glob("*.dcm"))) >= row.instanceCount:
            move_in(arriving, target)
        if len(list(target.glob("*.dcm"))) < row.instanceCount:
            pending.append(row.SeriesInstanceUID)
    return pending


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

    # idc-index overwrites what it finds, so it gets a folder of its own.
    staging = folder / ".series.part"
    if pending := _settle(series, staging, folder):
        staging.mkdir(exist_ok=True)
        try:
            with _idc_failures():
                client.download_from_selection(
                    downloadDir=str(staging), seriesInstanceUID=pending, dirTemplate="%PatientID/%SeriesInstanceUID"
                )
        finally:
            pending = _settle(series, staging, folder)
    if pending:
        raise InputError(
            f"{len(pending)} series are incomplete, such as {pending[0]}. Check the free space in {folder}, "
            "and run the command again to continue."
        )
    shutil.rmtree(staging, ignore_errors=True)


def main(source: str, folder: str, agreed: str, *parts: str) -> None:
    try:
        if source == "luna16":
            download_luna16(Path(folder), [int(part) for part in parts], agreed == "1")
        else:
            from idc_index import IDCClient

            with _idc_failures():
                client = IDCClient()
            download_lidc(Path(folder), int(parts[0]), agreed == "1", client)
    except OSError as error:
        remedy = "Free some space, and run" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Run"
        raise InputError(f"The download stopped: {error}. {remedy} the command again to continue.") from error
    log.info("Done. In config.yaml, this cohort is: {format: %s, path: %s}", source, folder)
