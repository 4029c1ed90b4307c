"""The folder of an exported model: its format, and the checks on reading it."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nodulelab.guards.errors import InputError
from nodulelab.storage.files import read_json, write_json

FORMAT_VERSION = 1
MANIFEST = "model.json"


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _content_digest(manifest: dict[str, Any]) -> str:
    content = {key: value for key, value in manifest.items() if key != "sha256"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Model:
    folder: Path
    manifest: dict[str, Any]

    def __getitem__(self, key: str) -> Any:
        return self.manifest[key]


def write_manifest(folder: Path, content: dict[str, Any]) -> None:
    """Call this once the weights and classifiers are in the folder."""
    files = {path.name: _digest(path) for path in sorted(folder.iterdir()) if path.suffix in (".skops", ".safetensors")}
    manifest = {"format_version": FORMAT_VERSION, **content, "files": files}
    write_json(folder / MANIFEST, manifest | {"sha256": _content_digest(manifest)})


def open_model(folder: Path) -> Model:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} is not a model folder: it has no {MANIFEST}. See results/studies/<study>/models/.")
    try:
        manifest = read_json(path)
        newer = manifest["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}") from error
    if newer:
        raise InputError(
            f"{folder} has format version {manifest['format_version']}, and this nodulelab reads up to "
            f"{FORMAT_VERSION}. "
            "Upgrade nodulelab."
        )
    if manifest.get("sha256") != _content_digest(manifest):
        raise InputError(
            f"{path} is damaged or was edited: its checksum does not match. Copy or export the model again."
        )
    for name, digest in manifest["files"].items():
        if not (folder / name).is_file() or _digest(folder / name) != digest:
            raise InputError(f"{folder / name} is missing or damaged. Copy or export the model again.")
    return Model(folder, manifest)
