"""`model.json`: what an exported model is made of, and the checks on reading its folder."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from nodulelab.classifiers.settings import AnyClassifier
from nodulelab.features.settings import AnyFeatureSet
from nodulelab.guards.errors import InputError
from nodulelab.imaging.settings import ImageMethod
from nodulelab.methods.method import Method
from nodulelab.networks.settings import AnyArchitecture
from nodulelab.storage.files import file_digest, read_json, write_json

FORMAT_VERSION = 2
MANIFEST = "model.json"


class Needs(BaseModel):
    """With `outlines`, it learned from the outlining model's masks, and a nodule without a mask gets one of those."""

    masks: bool
    volumes: bool
    size: bool
    columns: list[str]
    outlines: bool = False
    # Its score means nothing where solid tissue fills its view.
    edge: bool = False


class Member(BaseModel):
    """A network, or a classifier of `inputs`, whose fits are in the file `classifier`."""

    inputs: list[str]
    classifier: str | None = None
    settings: AnyClassifier | None = None


class StoredNetwork(BaseModel):
    settings: AnyArchitecture
    weights: str


class Fit(BaseModel):
    """One fold's fit, or the one on all patients: a sum of the members' raw scores, then a calibration."""

    networks: dict[str, StoredNetwork]
    weights: dict[str, float]
    calibration: dict[str, float]


class Manifest(BaseModel):
    """Format 1 has the same keys, less those with a default."""

    model: str
    versions: dict[str, str]
    labels: dict[str, Any]
    protocol: str
    simulated: bool
    training_ranges: dict[str, tuple[float, float]]
    needs: Needs
    threshold: float | None
    categories: dict[str, list[str]]
    members: dict[str, Member]
    features: dict[str, AnyFeatureSet]
    folds: dict[str, Fit]
    # How the training table was written, which a new one may follow.
    conventions: dict[str, Any] = {}
    column_ranges: dict[str, tuple[float, float]] | None = None
    ready_made: bool = False

    @property
    def methods(self) -> list[Method]:
        networks = [stored.settings for fit in self.folds.values() for stored in fit.networks.values()]
        return [*networks, *self.features.values(), *(each.settings for each in self.members.values() if each.settings)]

    @property
    def knows_lidc(self) -> bool:
        return self.ready_made or any(method.builtins for method in self.methods)

    @property
    def takes_images(self) -> bool:
        return any(isinstance(method, ImageMethod) for method in self.methods)


def _content_digest(content: dict[str, Any]) -> str:
    signed = {key: value for key, value in content.items() if key != "sha256"}
    return hashlib.sha256(json.dumps(signed, sort_keys=True).encode()).hexdigest()


def write_manifest(folder: Path, manifest: Manifest, files: list[str]) -> None:
    """Call this once those files are in the folder."""
    digests = {name: file_digest(folder / name) for name in sorted(files)}
    content = {"format_version": FORMAT_VERSION, **manifest.model_dump(mode="json"), "files": digests}
    write_json(folder / MANIFEST, content | {"sha256": _content_digest(content)})


def read_manifest(folder: Path) -> tuple[Manifest, list[str]]:
    """The manifest, and the names of the model's files, all checked against their checksums."""
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} is not a model folder: it has no {MANIFEST}. See results/studies/<study>/models/.")
    try:
        content = read_json(path)
        newer = content["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}") from error
    if newer:
        raise InputError(
            f"{folder} has format version {content['format_version']}, and this nodulelab reads up to "
            f"{FORMAT_VERSION}. Upgrade nodulelab."
        )
    if content.get("sha256") != _content_digest(content):
        raise InputError(
            f"{path} is damaged or was edited: its checksum does not match. Copy or export the model again."
        )
    for name, digest in content["files"].items():
        if not (folder / name).is_file() or file_digest(folder / name) != digest:
            raise InputError(f"{folder / name} is missing or damaged. Copy or export the model again.")
    try:
        return Manifest.model_validate(content), list(content["files"])
    except ValidationError as error:
        raise InputError(f"{path} is damaged: {error}") from error
