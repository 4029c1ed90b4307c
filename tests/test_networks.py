from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from builders import crops_of
from nodulelab.guards.errors import InputError
from nodulelab.networks import inputs
from nodulelab.networks.architectures import Dropout, MultiCropPool
from nodulelab.networks.devices import prepare_device
from nodulelab.networks.inference import run_stored
from nodulelab.networks.network import Network
from nodulelab.networks.optimiser import Optimiser
from nodulelab.networks.trainer import train
from nodulelab.networks.views import Views
from nodulelab.planning.consistency import smallest_crop_px
from test_config import study

CPU = torch.device("cpu")
A = study("texture_svm").variants["cnn-learning_rate_0.001"]
B = study("multichannel_cnn").variants
BRANCH = [(48, 54, 54), (96, 52, 52), (96, 26, 26), (96, 24, 24), (96, 12, 12)]
SHORT_BRANCH = [(96, 54, 54), (96, 27, 27), (96, 25, 25), (96, 12, 12)]


def shapes(settings, shape):
    network, found = Network(settings, shape, 2), []
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.MaxPool2d | nn.Linear):
            layer.register_forward_hook(lambda _layer, _input, output: found.append(tuple(output.shape[1:])))
    network.infer(torch.zeros(2, *shape))
    return found


def test_paper_a_shapes():
    expected = [(32, 48, 48), (32, 24, 24), (64, 22, 22), (64, 11, 11), (128, 9, 9), (128, 4, 4), (128,), (2,)]
    assert shapes(A, (1, 50, 50)) == expected


def test_paper_b_shapes():
    dense = [(1000,), (2,)]
    assert shapes(B["cnn"], (1, 56, 56)) == shapes(B["multichannel"], (3, 56, 56)) == BRANCH + dense
    assert shapes(B["multibranch"], (3, 56, 56)) == BRANCH + 2 * SHORT_BRANCH + dense
    assert shapes(B["multibranch"] | {"short_branches": False}, (3, 56, 56)) == 3 * BRANCH + dense


@pytest.mark.parametrize(("depth", "millions"), [(20, 0.27), (56, 0.85), (164, 1.7)])
def test_resnets_have_their_published_depth_and_size(depth, millions):
    network = Network({"architecture": "resnet", "depth": depth}, (1, 50, 50), 2)
    layers = [name for name, layer in network.named_modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    assert sum("downsample" not in name for name in layers) == depth
    assert sum(weight.numel() for weight in network.parameters()) / 1e6 == pytest.approx(millions, rel=0.02)


def test_multi_crop_pooling():
    pooled = MultiCropPool()(torch.arange(64.0).reshape(1, 1, 8, 8))
    assert pooled[0].flatten(1).tolist() == [[27, 31, 59, 63], [27, 29, 43, 45], [27, 28, 35, 36]]


@pytest.mark.parametrize(
    "settings",
    [A | {"kernel": 5}, B["cnn"] | {"kernel": 7}, study("multichannel_cnn_comparisons").variants["multicrop"]],
)
def test_the_configs_size_check_agrees_with_torch(settings):
    side = smallest_crop_px(settings)
    assert shapes(settings, (1, side, side))[-1] == (2,)
    with pytest.raises(RuntimeError):
        shapes(settings, (1, side - 1, side - 1))


def test_views_stay_centred_on_the_nodule_and_scores_ignore_its_orientation():
    settings = study("best").variants["compact"]
    torch.manual_seed(0)
    rows, columns = np.indices((96, 96)) - 48
    disc = torch.tensor(np.hypot(rows, columns) * 0.5 <= 5, dtype=torch.float32).expand(200, 1, 96, 96)
    views = Views(settings).eval()
    plain, jittered = views(disc[:1]), views.train()(disc)
    torch.testing.assert_close(plain, plain.flip(2, 3))
    assert plain.sum().item() == pytest.approx(25 * np.pi, rel=0.05)
    assert jittered.sum((1, 2, 3)).mean().item() == pytest.approx(25 * np.pi, rel=0.05)
    assert jittered.std(0).max() > 0.3

    network, image = Network(settings, (1, 96, 96), 2), torch.rand(1, 1, 95, 95)
    outputs = [network.infer(nn.functional.pad(side, (1, 0, 1, 0)))[1] for side in (image, image.rot90(1, (2, 3)))]
    torch.testing.assert_close(*outputs)


def test_dropout_keeps_the_mean():
    torch.manual_seed(0)
    values = Dropout(0.25)(torch.ones(40, 10, 25, 25))
    assert values.unique().tolist() == pytest.approx([0, 4 / 3])
    assert (values == 0).float().mean().item() == pytest.approx(0.25, abs=0.005)


def fit(seed=0, **settings):
    labels = np.arange(120) % 2
    images = np.random.default_rng(0).random((120, 1, 24, 24), np.float32)
    images[labels == 1, :, 9:15, 9:15] += 0.3
    small = A | {"maps": 8, "epochs": 6, "batch_size": 10} | settings
    return train(images, labels, np.arange(120) >= 80, small, seed, CPU), torch.from_numpy(images)


def test_training_learns_is_seeded_and_survives_storage(tmp_path):
    (first, images), (again, _), (other, _) = fit(), fit(), fit(1)
    assert first.merit == first.history["validation_auc"].max() > 0.95
    assert first.history.equals(again.history)
    assert not first.history.equals(other.history)
    first.network.save(tmp_path / "weights")
    loaded = Network.load(tmp_path / "weights", A | {"maps": 8}, (1, 24, 24))
    assert torch.equal(loaded.infer(images)[1], again.network.infer(images)[1])


def test_the_autoencoder_learns_to_reconstruct():
    history = fit(architecture="autoencoder")[0].history
    assert history["train_loss"].iloc[-1] < 0.9 * history["train_loss"].iloc[0]


@pytest.mark.parametrize(("rate", "cause"), [(1e30, "infinite or NaN"), (1, "the same output")])
def test_divergence_is_reported(rate, cause):
    trained = fit(learning_rate=rate)[0]
    assert trained.merit is None
    assert cause in trained.diverged


def test_the_optimiser_takes_the_steps_of_torchs_own():
    torch.manual_seed(0)
    ours = nn.Conv2d(2, 3, 3).to(memory_format=torch.channels_last)
    theirs, images = deepcopy(ours), torch.rand(4, 2, 5, 5)
    optimiser = Optimiser(ours.parameters(), {"learning_rate": 0.1, "weight_decay": 0.3, "schedule": "constant"}, 5)
    reference = torch.optim.AdamW(theirs.parameters(), 0.1, weight_decay=0.3)
    for _ in range(5):
        optimiser.descend(ours(images).square().mean())
        reference.zero_grad()
        theirs(images).square().mean().backward()
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_shards_and_portions_keep_the_samples_order(tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "PORTION", 2)
    crops = crops_of(np.random.default_rng(0).integers(-1000, 400, (9, 50, 50)))
    files = {"crops": [tmp_path / f"{shard}.npz" for shard in range(3)]}
    for path, rows in zip(files["crops"], (slice(0, 9, 2), slice(0), slice(1, 9, 2)), strict=True):
        crops[rows].save(path)
    order = [8, 3, 3, 0, 5, 2]
    samples = pd.DataFrame({"nodule_id": map(str, order), "copy": "original"})
    expected = (crops.image[order].astype(np.float32) + 1000) / 1400
    np.testing.assert_allclose(inputs.stored_inputs(files, samples, A), expected)
    network = Network(A, (1, 50, 50), 2)
    network.save(tmp_path / "weights")
    embedding = run_stored(tmp_path / "weights", A, inputs.stored_portions(files, samples, A), "cnn", CPU)[0]
    np.testing.assert_allclose(embedding, network.infer(torch.from_numpy(expected))[0], atol=1e-5)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
@pytest.mark.parametrize(("asked", "named"), [(1, ""), (0, "0")])
def test_a_gpu_that_cannot_be_used_stops_the_job(monkeypatch, asked, named):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", named)
    with pytest.raises(InputError, match="given a GPU and cannot use it"):
        prepare_device(1, asked)
