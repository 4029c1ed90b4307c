import json
import zlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from network_builders import CPU, blobs, fit, samples_of
from nodulelab.networks.architectures import MapDropout, MultiCropPool
from nodulelab.networks.fitting import fit_network, run_network
from nodulelab.networks.network import Network
from nodulelab.networks.outcome import Outcome, best_variant
from nodulelab.networks.pictures import Pictures
from nodulelab.networks.settings import architecture
from nodulelab.networks.trainer import rate_factor
from nodulelab.networks.trial import try_architecture
from nodulelab.networks.views import Views
from nodulelab.sampling.folds import Fold

BRANCH = [(48, 54, 54), (96, 52, 52), (96, 26, 26), (96, 24, 24), (96, 12, 12)]
SHORT_BRANCH = [(96, 54, 54), (96, 27, 27), (96, 25, 25), (96, 12, 12)]
SMALL = {"architecture": "three_block", "crop": {"size_px": 24}, "maps": 8, "epochs": 8, "batch_size": 10}
# What release 0.2.0 makes of the weights and images of the test below.
RELEASED_OUTPUTS = {
    "three_block": [0.42978, 0.421457],
    "single_branch": [-0.545888, -0.505745],
    "multi_branch": [-0.227238, -0.212937],
    "resnet": [-1.851061, -1.803446],
    "multi_crop": [-0.188053, -0.215444],
    "autoencoder": [0.116502, -0.022026],
    "compact": [-0.16155, -0.156098],
    "pretrained": [-0.382372, -0.378861],
}


def shapes(shape, **given):
    network, found = Network(architecture(given), shape, 2), []
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.MaxPool2d | nn.Linear):
            layer.register_forward_hook(lambda _layer, _input, output: found.append(tuple(output.shape[1:])))
    network.infer(torch.zeros(2, *shape))
    return found


def test_paper_a_shapes():
    expected = [(32, 48, 48), (32, 24, 24), (64, 22, 22), (64, 11, 11), (128, 9, 9), (128, 4, 4), (128,), (2,)]
    assert shapes((1, 50, 50), architecture="three_block") == expected


def test_paper_b_shapes():
    dense, three = [(1000,), (2,)], {"architecture": "multi_branch", "channels": "grey+lbp+hog"}
    for channels in (1, 3):
        assert shapes((channels, 56, 56), architecture="single_branch") == BRANCH + dense
    assert shapes((3, 56, 56), **three) == BRANCH + 2 * SHORT_BRANCH + dense
    assert shapes((3, 56, 56), **three, short_branches=False) == 3 * BRANCH + dense


@pytest.mark.parametrize(("depth", "millions"), [(20, 0.27), (56, 0.85), (164, 1.7)])
def test_resnets_have_their_published_depth_and_size(depth, millions):
    network = Network(architecture({"architecture": "resnet", "depth": depth}), (1, 16, 16), 2)
    layers = [name for name, layer in network.named_modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    assert sum("downsample" not in name for name in layers) == depth
    assert sum(weight.numel() for weight in network.parameters()) / 1e6 == pytest.approx(millions, rel=0.02)


def test_multi_crop_pooling():
    pooled = MultiCropPool()(torch.arange(64.0).reshape(1, 1, 8, 8))
    assert pooled[0].flatten(1).tolist() == [[27, 31, 59, 63], [27, 29, 43, 45], [27, 28, 35, 36]]


@pytest.mark.parametrize(
    "given",
    [
        {"architecture": "three_block", "kernel": 5},
        {"architecture": "single_branch", "kernel": 7},
        {"architecture": "multi_crop"},
    ],
)
def test_the_configs_size_check_agrees_with_torch(given):
    side = architecture(given).smallest_crop_px
    assert shapes((1, side, side), **given)[-1] == (2,)
    with pytest.raises(RuntimeError):
        shapes((1, side - 1, side - 1), **given)


@pytest.mark.parametrize(("name", "view", "side"), [("compact", "axial", 8), ("compact_3d", "volume", 15)])
def test_a_field_of_too_few_pixels_is_refused_in_the_config(name, view, side):
    given = {"architecture": name, "crop": {"view": view, "size_px": 16, "spacing_mm": 1}, "input_px": None}
    try_architecture(architecture(given | {"field_mm": side}))
    with pytest.raises(ValueError, match=f"needs an input_px of {side} or more, not {side - 1}"):
        architecture(given | {"field_mm": side - 1})


@pytest.mark.parametrize("name", RELEASED_OUTPUTS)
def test_weights_of_release_0_2_give_the_same_outputs(name, tmp_path):
    given = {"architecture": name, "crop": {"size_px": 40, "spacing_mm": 1}, "channels": "grey+mask"}
    settings, weights = architecture(given | ({"hidden": 16} if "branch" in name else {})), {}
    # Each tensor follows from its name, so that a renamed layer changes the result too.
    for key, value in Network(settings, (2, 40, 40), 2).state_dict().items():
        draws = np.random.default_rng(zlib.crc32(key.encode())).normal(size=value.shape)
        scale = 1 / np.sqrt(value[0].numel()) if value.ndim in (2, 4) else 0.1
        middle = value.ndim not in (2, 4) and key.endswith(("weight", "var", "spread"))
        weights[key] = torch.tensor(middle + scale * draws).to(value.dtype)
    save_file(weights, tmp_path / "weights")
    images = torch.tensor(np.random.default_rng(0).random((2, 2, 40, 40), np.float32))
    outputs = Network.load(tmp_path / "weights", settings, (2, 40, 40)).infer(images)[1]
    assert outputs[:, 0].tolist() == pytest.approx(RELEASED_OUTPUTS[name], abs=2e-5)


def test_views_stay_centred_on_the_nodule_and_scores_ignore_its_orientation():
    settings = architecture({"architecture": "compact", "crop": {"size_px": 96, "spacing_mm": 0.5}})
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


def test_cubes_are_turned_freely_mirrored_shifted_and_zoomed():
    crop = {"view": "volume", "size_px": 32, "spacing_mm": 1}
    views = Views(architecture({"architecture": "compact_3d", "crop": crop, "field_mm": 16, "input_px": 16}))
    torch.manual_seed(0)
    # Each voxel holds its own position, so the result shows where it was taken from.
    positions = torch.tensor(np.indices((32, 32, 32)) - 16, dtype=torch.float32)
    seen = views.train()(positions.expand(400, -1, -1, -1, -1))[..., 7:9, 7:9, 7:9]
    steps = torch.stack([seen.diff(dim=axis).mean((2, 3, 4)) for axis in (2, 3, 4)], 2)
    zoom, shift_mm = steps.det().abs() ** (1 / 3), seen.mean((2, 3, 4))
    turns = steps / zoom[:, None, None]
    torch.testing.assert_close(turns @ turns.mT, torch.eye(3).expand(400, 3, 3), atol=1e-4, rtol=0)
    assert (turns.det() < 0).float().mean().item() == pytest.approx(0.5, abs=0.08)
    # Each coordinate of a uniformly random direction is uniform between -1 and 1.
    assert turns.mean(0).abs().max() < 0.1
    np.testing.assert_allclose(turns.abs().mean(0), 0.5, atol=0.05)
    assert (zoom.min().item(), zoom.max().item()) == pytest.approx((1 / 1.1, 1.1), abs=0.005)
    assert (shift_mm.mean().item(), shift_mm.std().item()) == pytest.approx((0, 1), abs=0.1)


def test_a_cubes_score_ignores_mirroring():
    torch.manual_seed(0)
    crop = {"view": "volume", "size_px": 25, "spacing_mm": 1}
    settings = architecture({"architecture": "compact_3d", "crop": crop, "field_mm": 16, "input_px": 16})
    cube = torch.rand(1, 1, 25, 25, 25)
    embeddings = Network(settings, cube.shape[1:], 2).infer(torch.cat([cube, cube.flip(2), cube.flip(3, 4)]))[0]
    torch.testing.assert_close(embeddings, embeddings[:1].expand(3, -1), rtol=1e-4, atol=1e-8)


def test_the_3d_network_learns_from_what_no_axial_plane_shows(tmp_path):
    crops = blobs(64, 20, 20)
    crops.image[:, 10] = -500
    crop = {"view": "volume", "size_px": 20, "spacing_mm": 1}
    given = {"architecture": "compact_3d", "crop": crop, "field_mm": 16, "input_px": 16, "maps": 8}
    settings = architecture(given | {"epochs": 8, "batch_size": 8, "learning_rate": 0.004, "keep": "last"})
    assert fit(settings, crops, tmp_path).validation_score > 0.9


def test_dropout_keeps_the_mean_and_follows_torchs_seed():
    torch.manual_seed(0)
    dropout, ones = MapDropout(0.25), torch.ones(40, 10, 25, 25)
    values, later = dropout(ones), dropout(ones)
    assert values.unique().tolist() == pytest.approx([0, 4 / 3])
    assert (values == 0).float().mean().item() == pytest.approx(0.25, abs=0.005)
    torch.manual_seed(0)
    assert torch.equal(dropout(ones), values)
    assert not torch.equal(later, values)
    assert torch.equal(dropout.eval()(ones), ones)


def test_the_cosine_schedule_warms_up_and_falls_to_zero():
    settings = architecture(SMALL | {"schedule": "cosine"})
    assert [rate_factor(settings, step, 100) for step in (0, 50, 100)] == pytest.approx([1 / 16, 0.5, 0])
    assert rate_factor(architecture(SMALL), 50, 100) == 1


def test_a_fold_learns_is_seeded_and_writes_its_files(tmp_path):
    crops, settings = blobs(), architecture(SMALL)
    outcome, *_ = [fit(settings, crops, tmp_path / name, seed) for name, seed in (("a", 0), ("b", 0), ("c", 1))]
    first, again, other = (pd.read_parquet(tmp_path / name / "history.parquet") for name in "abc")
    assert outcome == Outcome(first["validation_auc"].max(), first["validation_auc"].argmax() + 1, None, "cpu")
    assert json.loads((tmp_path / "a/training.json").read_text())["merit"] == outcome.validation_score > 0.95
    assert first.equals(again)
    assert not first.equals(other)
    scores, held = pd.read_parquet(tmp_path / "a/scores.parquet"), samples_of(crops)[60:]
    embedding, raw = run_network(tmp_path / "a/weights.safetensors", Pictures(settings, [crops]), held, "cnn", CPU)
    assert scores["nodule_id"].tolist() == held["nodule_id"].tolist()
    assert scores["raw_0"].tolist() == raw[:, 0].tolist()
    assert embedding.columns[[0, -1]].tolist() == ["cnn_000", "cnn_127"]


def test_test_patients_do_not_change_the_weights(tmp_path):
    crops, settings = blobs(40), architecture(SMALL | {"epochs": 2})
    changed = replace(crops, image=np.concatenate([crops.image[:30], crops.image[30:] + 300]))
    fit(settings, crops, tmp_path / "a")
    fit(settings, changed, tmp_path / "b")
    assert (tmp_path / "a/weights.safetensors").read_bytes() == (tmp_path / "b/weights.safetensors").read_bytes()


def test_a_network_learns_ratings_from_rows_without_a_label(tmp_path):
    crops = blobs()
    samples = samples_of(crops).assign(target_score=lambda rows: rows["label"] * 0.8, target_margin=np.nan)
    samples.loc[:49, ["role", "label"]] = "extra", -1
    fit_network(Pictures(architecture(SMALL), [crops]), samples, Fold(0, 0), 0, CPU, None, tmp_path)
    assert Outcome.read(tmp_path).validation_score > 0.95


def test_the_autoencoder_learns_to_reconstruct(tmp_path):
    given = {key: value for key, value in SMALL.items() if key != "maps"} | {"architecture": "autoencoder"}
    outcome, history = fit(architecture(given), blobs(), tmp_path), pd.read_parquet(tmp_path / "history.parquet")
    assert history["train_loss"].iloc[-1] < 0.9 * history["train_loss"].iloc[0]
    assert outcome.validation_score == -history["validation_loss"].min()
    assert pd.read_parquet(tmp_path / "scores.parquet").empty


@pytest.mark.parametrize(("rate", "cause"), [(1e30, "infinite or NaN"), (1, "the same output")])
def test_divergence_is_reported(rate, cause, tmp_path, monkeypatch):
    def mode_as_on_cuda(values, axis):
        assert not values.isnan().any()
        return torch.mode(values, axis)

    monkeypatch.setattr(torch.Tensor, "mode", mode_as_on_cuda)
    outcome = fit(architecture(SMALL | {"learning_rate": rate}), blobs(), tmp_path)
    assert outcome.validation_score is None
    assert cause in outcome.diverged
    assert pd.read_parquet(tmp_path / "scores.parquet").empty


def test_the_best_variant_is_the_first_that_validated_best():
    outcomes = {name: Outcome(score, 1, None, "cpu") for name, score in zip("abcd", (None, 0, 0.8, 0.8), strict=True)}
    assert best_variant(outcomes) == "c"
    assert best_variant({name: outcomes[name] for name in "ab"}) == "b"
    assert best_variant({"a": outcomes["a"]}) is None


def test_training_leaves_denormal_numbers_to_other_libraries(tmp_path):
    fit(architecture(SMALL), blobs(), tmp_path)
    assert np.float64(1e-308) / 1000 > 0
