"""Fetches pretrained weights from the model hub."""

import hashlib
import shutil
from contextlib import suppress
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import RemoteEntryNotFoundError, RepositoryNotFoundError

from nodulelab.guards.errors import InputError

FILE = "model.safetensors"
# What the architecture `pretrained` starts from.
NAME, REPOSITORY = "resnet18", "timm/resnet18.a1_in1k"
REVISION = "491b427b45c94c7fb0e78b5474cc919aff584bbf"
SHA256 = "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"


def _download(repository: str, revision: str | None, further_remedy: str) -> Path:
    try:
        return Path(hf_hub_download(repository, FILE, revision=revision))
    # A proxy's refusal arrives as an error of the HTTP library, which shares no base with the hub's own.
    except Exception as error:
        with suppress(OSError, ValueError):
            return Path(hf_hub_download(repository, FILE, revision=revision, local_files_only=True))
        if isinstance(error, RepositoryNotFoundError | RemoteEntryNotFoundError):
            remedy = f"Check the name: it must be that of a model with a {FILE}, such as {REPOSITORY}."
        else:
            remedy = "Check the model's name, the connection and any proxy (HTTPS_PROXY), and run again."
        cause = " ".join(str(error.__cause__ or error).split())
        raise InputError(
            f"{repository} could not be fetched from huggingface.co: {cause}\n{remedy}{further_remedy}"
        ) from error


def _cached_file(name: str, further_remedy: str = "") -> Path:
    """In the hub's cache, where it stays once fetched."""
    if name not in (NAME, REPOSITORY):
        return _download(name, None, further_remedy)
    path = _download(REPOSITORY, REVISION, further_remedy)
    if hashlib.sha256(path.read_bytes()).hexdigest() != SHA256:
        raise InputError(
            f"{FILE} of {REPOSITORY} is not the file that nodulelab was tested with (SHA-256 {SHA256}). "
            f"Delete {path.resolve()} and run again."
        )
    return path


def fetch_weights(name: str, target: Path) -> None:
    """`name` is an architecture's `starting_weights`."""
    source = _cached_file(name, f" Without a network, copy its {FILE} to {target}.")
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def main() -> None:
    _cached_file(NAME)
