"""Fetches pretrained weights from the model hub."""

import hashlib
from pathlib import Path

from huggingface_hub import hf_hub_download

from nodulelab.guards.errors import InputError

REPOSITORY, FILE = "timm/resnet18.a1_in1k", "model.safetensors"
SHA256 = "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"


def fetch_weights(advice: str = "") -> bytes:
    """From the hub's cache, where they stay once fetched, and which serves when there is no network."""
    try:
        content = Path(hf_hub_download(REPOSITORY, FILE)).read_bytes()
    except OSError as error:
        raise InputError(f"{REPOSITORY} could not be fetched from huggingface.co: {error}{advice}") from error
    if hashlib.sha256(content).hexdigest() != SHA256:
        raise InputError(f"{FILE} of {REPOSITORY} is not the file that nodulelab was tested with (SHA-256 {SHA256}).")
    return content


def main() -> None:
    fetch_weights()
