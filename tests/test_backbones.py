import socket

import pytest
import timm
import torch
from safetensors.torch import load_file, save_file

from network_builders import blobs, fit
from nodulelab.guards.errors import InputError
from nodulelab.networks.network import Network
from nodulelab.networks.settings import architecture
from nodulelab.networks.trial import try_architecture

# The smallest of timm's models, with random weights in place of the hub's.
RESNET, TRANSFORMER = "test_resnet.r160_in1k", "test_vit.r160_in1k"


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a job reached for the network"))


def backbone(name, **given):
    return architecture({"architecture": f"timm/{name}", "crop": {"size_px": 24}, "input_px": 32, "epochs": 2} | given)


def fetched(name, folder):
    torch.manual_seed(1)
    model = timm.create_model(name).eval()
    for weight in model.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    save_file(model.state_dict(), folder / "start.safetensors")
    return model, folder / "start.safetensors"


@pytest.mark.parametrize(("name", "side"), [(RESNET, 32), (TRANSFORMER, 160)])
def test_a_backbone_sees_grey_as_the_published_model_would(name, side, tmp_path):
    (model, start), images = fetched(name, tmp_path), torch.rand(2, 1, side, side)
    network = Network(backbone(name, input_px=side), (1, 24, 24), 2, start=start)
    expected = model.forward_head(model.forward_features(images.expand(-1, 3, -1, -1)), pre_logits=True)
    torch.testing.assert_close(network.embed(images), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", [RESNET, TRANSFORMER])
@pytest.mark.parametrize("frozen", [False, True])
def test_only_a_frozen_backbone_keeps_its_weights(name, frozen, tmp_path):
    crop = {"size_px": 24, "view": "orthogonal", "spacing_mm": 1}
    settings, start = backbone(name, frozen=frozen, crop=crop, channels="grey+mask"), fetched(name, tmp_path)[1]
    try_architecture(settings)
    assert fit(settings, blobs(16, 24, 3), tmp_path, start=start).diverged is None
    before = Network(settings, (6, 24, 24), 2, start=start).body.state_dict()
    after = load_file(tmp_path / "weights.safetensors")
    assert all(torch.equal(value, after[f"body.{key}"]) for key, value in before.items()) == frozen


def test_a_frozen_backbone_learns_without_seeing_an_image_again(tmp_path, monkeypatch):
    seen, embed, start = [], Network.embed, fetched(RESNET, tmp_path)[1]
    monkeypatch.setattr(Network, "embed", lambda self, pixels: seen.append(len(pixels)) or embed(self, pixels))
    fit(backbone(RESNET, frozen=True, epochs=1), blobs(80), tmp_path, start=start)
    in_one_epoch = sum(seen)
    assert fit(backbone(RESNET, frozen=True, epochs=25), blobs(80), tmp_path, start=start).validation_score > 0.9
    assert sum(seen) == 2 * in_one_epoch


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnet18", r"no pretrained model 'resnet18'. Did you mean 'timm/resnet18\.a1_in1k'"),
        ("convnext_ato.d2_in1k", r"Did you mean 'timm/convnext_atto\.d2_in1k'"),
        ("test_convnext.r160_in1k", "(?s)cannot work on these images.*input_px"),
    ],
)
def test_an_unknown_name_and_a_small_input_are_messages(name, message):
    with pytest.raises(InputError, match=message):
        try_architecture(backbone(name, input_px=16))


@pytest.mark.parametrize("name", [f"timm/{RESNET}", "pretrained"])
def test_a_wrong_file_of_weights_is_refused(name, tmp_path):
    settings = architecture({"architecture": name, "crop": {"size_px": 32, "spacing_mm": 1}})
    (tmp_path / "page").write_text("<html>Please sign in</html>")
    save_file({}, tmp_path / "empty")
    for start in (fetched(TRANSFORMER, tmp_path)[1], tmp_path / "page", tmp_path / "empty"):
        with pytest.raises(InputError, match=f"does not hold the weights of {name}"):
            Network(settings, (1, 32, 32), 2, start=start)
