"""Decides whether a network trains in bfloat16. Scores are always computed in float32."""

from contextlib import ExitStack

import torch
from torch import Tensor, nn

from nodulelab.guards.errors import InputError
from nodulelab.networks.network import BLANK_IMAGES, Network
from nodulelab.runtime.job import log


def has_bfloat16(place: torch.device) -> bool:
    """Whether the processor has it; emulated, it is slower than float32."""
    if place.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _obstacle(network: Network) -> str | None:
    """Why the layers cannot train in bfloat16, if so.

    On a CPU, PyTorch 2.13 gives wrong gradients, or crashes, for 3D convolutions of small maps and for strided 2D
    convolutions of a single pixel.
    """
    place, obstacles = network.mean.device, []
    in_3d = len(network.shape) == 4 or any(isinstance(layer, nn.Conv3d) for layer in network.modules())
    if in_3d and place.type == "cpu":
        return "3D convolutions are unreliable on a CPU"

    def inspect(layer: nn.Conv2d, inputs: tuple[Tensor, ...]) -> None:
        if place.type == "cpu" and max(layer.stride) > 1 and any(1 in maps.shape[-2:] for maps in inputs):
            obstacles.append("strided convolutions of a single pixel are unreliable on a CPU")

    with ExitStack() as hooks, torch.autocast(place.type, torch.bfloat16), torch.no_grad():
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d):
                hooks.enter_context(layer.register_forward_pre_hook(inspect))
        try:
            network.eval().embed(network.look(torch.zeros(BLANK_IMAGES, *network.shape, device=place)))
        except (InputError, RuntimeError) as error:
            return str(error)
    return next(iter(obstacles), None)


def training_precision(network: Network) -> torch.autocast:
    place = network.mean.device
    wanted = network.settings.trains_layers and has_bfloat16(place)
    obstacle = _obstacle(network) if wanted else None
    if obstacle:
        log.info("Training in float32, since in bfloat16 %s", obstacle)
    return torch.autocast(place.type, torch.bfloat16, enabled=wanted and not obstacle)
