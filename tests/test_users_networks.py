import sys
from textwrap import dedent, indent

import pytest
import torch

from network_builders import CPU, blobs, fit, samples_of
from nodulelab.guards.errors import InputError
from nodulelab.methods.code import load, loading_from
from nodulelab.networks.fitting import run_network
from nodulelab.networks.network import Network
from nodulelab.networks.pictures import Pictures
from nodulelab.networks.precision import training_precision
from nodulelab.networks.settings import architecture
from nodulelab.networks.trial import try_architecture

# The body of `forward` is line 12, and `build` begins on line 15, if each part has one line.
MODULE = """\
import torch
from torch import nn


class Mine(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.conv = nn.Conv2d(channels, 4, 3, 2)
{layers}

    def forward(self, x):
{forward}


def build(channels):
    return Mine(channels)
"""
ORDINARY = {
    "view": ("pass", "return self.conv(x).view(len(x), -1)"),
    "squeeze": ("self.pool = nn.AdaptiveMaxPool2d(1)", "return self.pool(self.conv(x)).squeeze()"),
    "batch norm": ("self.norm = nn.BatchNorm1d(4)", "return self.norm(self.conv(x).amax((2, 3)))"),
    "lazy": ("self.rest = nn.Sequential(nn.LazyBatchNorm2d(), nn.Flatten(), nn.LazyLinear(5))", "return self.rest(x)"),
    "unused and fixed": ("self.spare = nn.Linear(2, 2)\nself.conv.bias.requires_grad_(False)", "return x.flatten(1)"),
    "integer buffer": (
        "self.register_buffer('order', torch.randperm(4))",
        "return self.conv(x).flatten(2)[:, self.order].flatten(1)",
    ),
    "shared weights": (
        "self.twin = nn.Conv2d(channels, 4, 3, 2)\nself.twin.weight = self.conv.weight\nself.again = self.conv",
        "return (self.again(x) + self.twin(x)).flatten(1)",
    ),
    "complex": (
        "self.gain = nn.Parameter(torch.ones(1, dtype=torch.cfloat))",
        "return (torch.fft.fft2(x) * self.gain).abs().flatten(1)",
    ),
    "float32 only": ("pass", "return self.conv(x).lerp(x[:, :1, :5, :5], 0.5).flatten(1)"),
    "dropout that stays on": ("pass", "return nn.functional.dropout(self.conv(x).flatten(1), 0.1)"),
}


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """Writes mine.py into the study's folder, and gives the settings that name its `build`."""

    def write(text, **given):
        (tmp_path / "mine.py").write_text(dedent(text))
        return architecture({"architecture": "mine.py:build", "crop": {"size_px": 12}, "epochs": 2} | given)

    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr("nodulelab.networks.precision.has_bfloat16", lambda place: True)
    with loading_from(tmp_path):
        yield write


def module(layers, forward):
    return MODULE.format(layers=indent(layers, " " * 8), forward=indent(forward, " " * 8))


@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_modules_train_and_score_a_single_nodule(kind, mine, tmp_path):
    # Eleven training images in twos would leave one alone in its batch.
    settings, crops = mine(module(*ORDINARY[kind]), channels="grey+mask", batch_size=2), blobs(22, 12)
    try_architecture(settings)
    assert fit(settings, crops, tmp_path).diverged is None
    weights, one = tmp_path / "weights.safetensors", samples_of(crops)[:1]
    assert run_network(weights, Pictures(settings, [crops]), one, "mine", CPU)[1].shape == (1, 1)


@pytest.mark.parametrize(
    ("layers", "forward", "in_bfloat16"),
    [
        ("pass", "return self.conv(x).flatten(1)", True),
        (*ORDINARY["float32 only"], False),
        ("self.deep = nn.Conv3d(1, 8, 3, 1, 1)", "return self.deep(x[:, None]).flatten(1)", False),
        ("self.last = nn.Conv2d(1, 8, 3, 2, 1)", "return self.last(x[..., :1, :1]).flatten(1)", False),
    ],
)
def test_bfloat16_is_used_only_where_it_is_sound(layers, forward, in_bfloat16, mine):
    with training_precision(Network(mine(module(layers, forward)), (1, 12, 12), 2)):
        assert torch.is_autocast_enabled("cpu") == in_bfloat16


def test_a_function_gets_its_own_keys_and_cubes_with_a_depth(mine, tmp_path):
    text = """
        from torch import nn
        calls, inputs = [], []

        def build(channels, **own):
            calls.append((channels, own))
            layers = nn.Sequential(nn.Conv3d(channels, 2, 3, 3), nn.Flatten())
            layers.register_forward_pre_hook(lambda _, given: inputs.append(given[0]))
            return layers
    """
    crop, crops = {"view": "volume", "size_px": 12, "spacing_mm": 1}, blobs(16, 12, 12)
    settings = mine(text, crop=crop, channels="grey+mask", zoom=0.2, widths=[2, 3], rate=1.0, name="x")
    fit(settings, crops, tmp_path)
    assert load("mine.py:calls")[0] == (2, {"widths": [2, 3], "rate": 1.0, "name": "x"})
    assert {each.shape[1:] for each in load("mine.py:inputs")} == {(2, 12, 12, 12)}
    # The last eight passes are the sides of the validation and test cubes, of which the first is the crop itself.
    assert torch.equal(load("mine.py:inputs")[-8][:, 1] > 0, torch.tensor(crops.mask[8:] > 0))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("import torch\nimport not_installed", "mine.py line 2: ModuleNotFoundError"),
        ("def build(channels:\n", "mine.py line 1: SyntaxError"),
        ("def built(channels): pass", "has no 'build'. Did you mean 'built'"),
        (
            "\ndef build(channels):\n    return 3",
            r"\(mine.py line 2\) must return a torch.nn.Module, but returned a int",
        ),
        ("\ndef build(channels, width): pass", "mine.py line 2: TypeError: .* 'width'"),
        (
            module("pass", "return self.conv(x)"),
            r"\(mine.py line 15\) .* made 3 x 4 x 5 x 5 of float32 from 3 x 1 x 12 x 12",
        ),
        (module("pass", "return x.flatten(1), x"), "mine.py line 15.* made a tuple"),
        (module("pass", "return x.reshape(1, -1)"), "mine.py line 15.* made 1 x 432"),
        (module("pass", "return x.flatten(1).long()"), "mine.py line 15.* of int64"),
        (
            module("self.dense = nn.Linear(7, 2)", "return self.dense(x)"),
            "mine.py line 12: RuntimeError: .*mat1 and mat2",
        ),
        (module("pass", "return self.conv(x).sigmoid().mul_(2).flatten(1)"), "mine.py line 15: .* inplace operation"),
        (module("pass", "return (-x.abs()).log().flatten(1)"), "mine.py line 15.* gives NaN"),
        (
            module("self.hidden = [nn.Linear(12, 2)]", "return self.hidden[0](x).flatten(1)"),
            "line 15.* saved and loaded",
        ),
    ],
)
def test_a_faulty_architecture_is_named_with_its_line(text, message, mine):
    with pytest.raises(InputError, match=message):
        try_architecture(mine(text))


def test_a_full_gpu_is_not_blamed_on_the_users_code(mine, tmp_path):
    settings = mine(module("pass", "raise torch.OutOfMemoryError('CUDA out of memory')"))
    with pytest.raises(InputError, match=r"^The GPU ran out of memory.*batch_size"):
        fit(settings, blobs(8, 12), tmp_path)
