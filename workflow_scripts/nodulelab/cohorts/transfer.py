"""Fetches and unpacks files into a folder, and never replaces or deletes one that it did not write."""

import errno
import filecmp
import hashlib
import os
import shutil
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import requests
from tqdm import tqdm

from nodulelab import __version__
from nodulelab.guards.errors import InputError

TIMEOUT_S = 60


@dataclass(frozen=True)
class Remote:
    name: str
    url: str
    size: int = 0
    md5: str | None = None


class UnpackingError(InputError):
    """An archive is whole, yet Python cannot unpack it."""


def request(url: str, **headers: str) -> requests.Response:
    # Zenodo turns away the default User-Agent of requests.
    headers |= {"User-Agent": f"nodulelab/{__version__}", "Accept-Encoding": "identity"}
    return requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_S)


def _md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _in_the_way(path: Path) -> InputError:
    return InputError(
        f"{path} is already there, and is not the file to be downloaded. It was left as it is. "
        "Move it away, or download into another folder."
    )


def fetch(remote: Remote, folder: Path) -> Path:
    """Continue a hidden file until it is whole and its checksum right."""
    partial = folder / f".{remote.name}.part"
    have = partial.stat().st_size if partial.exists() else 0
    if not have or have != remote.size:
        with request(remote.url, **({"Range": f"bytes={have}-"} if have else {})) as response:
            if response.status_code != requests.codes.range_not_satisfiable:
                response.raise_for_status()
                have = have if response.status_code == requests.codes.partial_content else 0
                progress = tqdm(desc=remote.name, total=remote.size or None, initial=have, unit="B", unit_scale=True)
                with partial.open("ab" if have else "wb") as file, progress:
                    for chunk in response.iter_content(2**16):
                        progress.update(file.write(chunk))
    if remote.md5 and (found := _md5(partial)) != remote.md5:
        partial.unlink()
        raise InputError(f"{remote.name} arrived damaged: its MD5 is {found}, not {remote.md5}. Run the command again.")
    return partial


def move_in(staging: Path, folder: Path) -> None:
    """Move the files of a folder of ours among the user's, where they replace nothing."""
    moves = {file: folder / file.relative_to(staging) for file in staging.rglob("*") if file.is_file()}
    present = {file: target for file, target in moves.items() if os.path.lexists(target)}
    for file, target in present.items():
        if not (target.is_file() and filecmp.cmp(file, target, shallow=False)):
            raise _in_the_way(target)
    for file in moves.keys() - present.keys():
        moves[file].parent.mkdir(parents=True, exist_ok=True)
        shutil.move(file, moves[file])
    shutil.rmtree(staging)


def _unpack(path: Path, remote: Remote, folder: Path) -> None:
    staging, target = folder / f".{remote.name}.unpacking", folder / remote.name
    staging.mkdir(exist_ok=True)
    try:
        with zipfile.ZipFile(path) as archive:
            archive.extractall(staging)
        move_in(staging, folder)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
        # A wrong offset inside an archive shows as an invalid seek.
        if isinstance(error, OSError) and error.errno != errno.EINVAL:
            raise
        if remote.md5:
            raise UnpackingError(
                f"{path.replace(target)} has the right checksum and was kept, but will not unpack ({error}). "
                "Unpack it in that folder with another program, such as `7z x`; it needs no new download."
            ) from error
        if path == target:
            raise _in_the_way(target) from error
        path.unlink()
        raise InputError(f"{remote.name} arrived damaged: {error}. Run the command again.") from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def unpacked_mark(remote: Remote, folder: Path) -> Path:
    return folder / f".{remote.name}.unpacked"


def obtain(remote: Remote, folder: Path) -> None:
    """Fetch a file, or take the user's own copy of it. An archive is unpacked, and removed if we fetched it."""
    if unpacked_mark(remote, folder).exists():
        return
    target = folder / remote.name
    present = os.path.lexists(target)
    if present and not (target.is_file() and (not remote.md5 or _md5(target) == remote.md5)):
        raise _in_the_way(target)
    path = target if present else fetch(remote, folder)
    if target.suffix != ".zip":
        path.replace(target)
        return
    _unpack(path, remote, folder)
    unpacked_mark(remote, folder).touch()
    if not present:
        path.unlink()
