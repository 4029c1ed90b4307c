"""Tries an architecture on made-up images, so that its faults show before any long job starts."""

from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from nodulelab.guards.errors import InputError
from nodulelab.networks.network import BLANK_IMAGES, Network, fault
from nodulelab.networks.pictures import image_shape
from nodulelab.networks.settings import Architecture
from nodulelab.networks.trainer import Learner


def _learn_and_store(settings: Architecture) -> None:
    shape = image_shape(settings, settings.crop.planes)
    # Another number of images than the network is built with, in case the layers count on that.
    images, rows = torch.rand(BLANK_IMAGES - 1, *shape), torch.arange(BLANK_IMAGES - 1)
    network = Network(settings, shape, outputs=2)
    if not Learner(network, images, rows % 2, steps=1).step(rows).isfinite():
        raise fault(settings, "gives NaN or infinite values for ordinary images.")
    with TemporaryDirectory() as folder:
        network.save(Path(folder) / "weights")
        loaded = Network.load(Path(folder) / "weights", settings, shape)
    with torch.no_grad():
        before, after = (_seeded_embedding(each, images) for each in (network, loaded))
    if not torch.allclose(before, after, rtol=1e-3, atol=1e-4, equal_nan=True):
        raise fault(
            settings,
            "gives other values once it has been saved and loaded. Make each of its random or changing tensors a "
            "parameter or a buffer, and keep lists of layers in a torch.nn.ModuleList.",
        )


def _seeded_embedding(network: Network, images: torch.Tensor) -> torch.Tensor:
    torch.manual_seed(0)
    return network.eval().embed(network.look(images))


def try_architecture(settings: Architecture) -> None:
    """Builds it, takes one training step, and stores and loads it. Raises InputError if any of that fails."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        try:
            _learn_and_store(settings)
        except (RuntimeError, ValueError, AssertionError, TypeError) as error:
            raise InputError(
                f"{settings.name} cannot work on these images: {error}\n"
                "If they are too small for it, or of a size that it cannot divide, change input_px."
            ) from error
