"""The architectures that are built from torchvision's blocks."""

from collections import OrderedDict
from collections.abc import Mapping

from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.resnet import BasicBlock, Bottleneck, conv1x1, conv3x3, resnet18

from nodulelab.networks.architectures import CentreAndWhole


def resnet(channels: int, *, depth: int) -> nn.Module:
    """The small-image ResNet: three stages from 16 maps, of bottleneck blocks from depth 164."""
    block, layers_per_block = (Bottleneck, 3) if depth >= 164 else (BasicBlock, 2)
    layers: list[nn.Module] = [conv3x3(channels, 16), nn.BatchNorm2d(16), nn.ReLU(inplace=True)]
    width = 16
    for stage, planes in enumerate((16, 32, 64)):
        for index in range((depth - 2) // (3 * layers_per_block)):
            stride, wider = 2 if stage and not index else 1, planes * block.expansion
            shortcut = nn.Sequential(conv1x1(width, wider, stride), nn.BatchNorm2d(wider)) if wider != width else None
            layers.append(block(width, planes, stride, shortcut))
            # Each block starts as the identity, which lets the deep forms learn within few epochs.
            nn.init.zeros_(layers[-1].get_parameter(f"bn{layers_per_block}.weight"))
            width = wider
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


def pretrained(channels: int, *, grey: int = 0, start: Mapping[str, Tensor] | None = None) -> nn.Module:
    """ResNet-18 up to its third stage.

    From ImageNet, each channel starts with an equal part of the colour filters' sum. From a ready-made classifier,
    the channel `grey` starts with its filters and the others with none, so that it first sees what that one sees.
    """
    whole = resnet18()
    whole.conv1 = nn.Conv2d(channels, 64, 7, 2, 3, bias=False)
    names = ("conv1", "bn1", "maxpool", "relu", "layer1", "layer2", "layer3")
    layers = nn.Sequential(OrderedDict({name: whole.get_submodule(name) for name in names}, pool=CentreAndWhole()))
    if start is not None:
        start = {name.removeprefix("body."): value for name, value in start.items()}
        filters = start["conv1.weight"].float()
        if filters.shape[1] == 1:
            first = functional.pad(filters, (0, 0, 0, 0, grey, channels - grey - 1))
        else:
            first = filters.sum(1, keepdim=True).repeat(1, channels, 1, 1) / channels
        layers.load_state_dict({name: start[name] for name in layers.state_dict()} | {"conv1.weight": first})
    return layers
