"""Any of timm's image models as an architecture. Nothing here reaches the network."""

from collections.abc import Mapping
from difflib import get_close_matches

import timm
from torch import Tensor, nn

from nodulelab.guards.errors import InputError


def timm_backbone(channels: int, *, name: str, side_px: int, start: Mapping[str, Tensor] | None = None) -> nn.Module:
    """timm fits the first layer's weights to the channels, and a transformer's positions to the side."""
    known = timm.list_pretrained()
    if name not in known:
        close = [each for each in known if each.startswith(f"{name}.")] or get_close_matches(name, known, n=1)
        advice = f"Did you mean 'timm/{close[0]}'?" if close else "They are listed at huggingface.co/timm."
        raise InputError(f"timm {timm.__version__} has no pretrained model '{name}'. {advice}")
    described = timm.get_pretrained_cfg(name)
    model = timm.create_model(
        name,
        pretrained=start is not None,
        pretrained_cfg_overlay={"state_dict": start, "hf_hub_id": None, "url": None},
        in_chans=channels,
        img_size=side_px if described and described.fixed_input_size else None,
    )
    # Not `num_classes=0` above, with which timm would accept another model's weights and leave these random.
    model.reset_classifier(0)  # type: ignore[operator]
    return model
