import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from network_builders import CPU, blobs, fit
from nodulelab.guards.errors import InputError
from nodulelab.imaging.crops import Crops
from nodulelab.networks import pictures
from nodulelab.networks.fitting import run_network
from nodulelab.networks.network import Network
from nodulelab.networks.pictures import Images, Pictures
from nodulelab.networks.settings import architecture

CUBES = {"architecture": "compact_3d", "crop": {"view": "volume", "size_px": 16, "spacing_mm": 2}}


def everything(found, order, copies="original"):
    samples = pd.DataFrame({"nodule_id": map(str, order), "copy": copies})
    return Images(found, samples, CPU.place)[torch.arange(len(order))].numpy()


@pytest.mark.parametrize("rows", [slice(None), slice(0)])
@pytest.mark.parametrize("form", ["plain", "mirror", "fortran", "compressed"])
def test_crops_come_back_as_they_were_saved(tmp_path, rows, form):
    crops, path = blobs(5, 8, 8)[rows].copy("mirror" if form == "mirror" else "original"), tmp_path / "0.npz"
    if form == "compressed":
        np.savez_compressed(path, **vars(crops))
    else:
        replace(crops, image=np.asfortranarray(crops.image) if form == "fortran" else crops.image).save(path)
    for key, values in vars(crops).items():
        np.testing.assert_array_equal(getattr(Crops.load(path), key), values, strict=True)
        np.testing.assert_array_equal(np.load(path)[key], values, strict=True)


def test_loaded_crops_are_read_when_used_and_never_written(tmp_path):
    crops, path = blobs(4, 8), tmp_path / "0.npz"
    crops.save(path)
    Crops.load(path).image[:] = 0
    loaded, content = Crops.load(path), path.read_bytes()
    with path.open("r+b") as file:
        file.seek(content.index(crops.image.tobytes()))
        file.write(np.int16(1234).tobytes())
    assert loaded.image.ravel().tolist() == [1234, *crops.image.ravel()[1:]]


def test_shards_keep_the_samples_order_with_their_copies_and_maps(tmp_path):
    crops, maps = blobs(9, 32), np.random.default_rng(1).random((2, 9, 1, 32, 32), np.float32)
    files = {name: [tmp_path / f"{name}{shard}.npz" for shard in range(3)] for name in ("crops", "hog")}
    for shard, rows in enumerate((slice(0, 9, 2), slice(0), slice(1, 9, 2))):
        crops[rows].save(files["crops"][shard])
        np.savez(files["hog"][shard], nodule_id=crops.nodule_id[rows], original=maps[0, rows], mirror=maps[1, rows])
    settings = architecture({"architecture": "three_block", "crop": {"size_px": 32}, "channels": "grey+hog+mask"})
    order, mirrored = [8, 3, 3, 0, 5, 2], np.array([0, 0, 1, 1, 0, 0])
    expected = np.concatenate([(crops.image[order] + 1000) / 1400, maps[mirrored, order], crops.mask[order]], 1)
    expected[2:4, ::2] = expected[2:4, ::2, :, ::-1].copy()
    in_memory = Pictures(settings, [crops], {"hog": [{"original": maps[0], "mirror": maps[1]}]})
    for found in (in_memory, Pictures.from_files(settings, files)):
        images = everything(found, order, np.where(mirrored, "mirror", "original"))
        np.testing.assert_allclose(images, expected.clip(0, 1), rtol=1e-6)


def test_a_volume_keeps_its_depth_and_three_planes_become_channels():
    cubes, planes = blobs(2, 16, 16), blobs(2, 16, 3)
    # An empty shard is cut as axial, having no scan to tell otherwise.
    images = everything(Pictures(architecture(CUBES | {"channels": "grey+mask"}), [blobs(0, 16), cubes]), [0, 1])
    assert images.shape == (2, 2, 16, 16, 16)
    assert (images[:, 1] == cubes.mask).all()
    given = {"architecture": "compact", "crop": CUBES["crop"] | {"view": "orthogonal"}, "channels": "grey+mask"}
    assert (everything(Pictures(architecture(given), [planes]), [0, 1])[:, 3:] == planes.mask).all()
    assert Pictures(architecture(given), [blobs(2, 16)]).shape == (2, 16, 16)


def test_an_empty_shard_alone_gives_no_scores(tmp_path):
    settings, crops = architecture(CUBES), blobs(0, 16)
    Network(settings, (1, 16, 16, 16), 2).save(tmp_path / "weights")
    samples = pd.DataFrame({"nodule_id": crops.nodule_id, "copy": "original"})
    embedding, raw = run_network(tmp_path / "weights", Pictures(settings, [crops]), samples, "cube", CPU)
    assert (embedding.shape, raw.shape) == ((0, 128), (0, 1))


def test_a_volume_of_patches_is_refused():
    with pytest.raises(InputError, match="compact_3d looks at the view 'volume', but a cohort of patches"):
        Pictures(architecture(CUBES), [blobs(2, 16)])


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="reads Linux's /proc")
def test_reading_leaves_no_file_open_or_mapped(tmp_path):
    blobs(4, 16, 16).save(tmp_path / "0.npz")
    found = Pictures.from_files(architecture(CUBES), {"crops": [tmp_path / "0.npz"]})
    everything(found, [0, 3])
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
    assert not [file for file in Path("/proc/self/fd").iterdir() if str(tmp_path) in os.path.realpath(file)]


def test_images_that_are_not_held_train_alike(tmp_path, monkeypatch):
    crops = blobs(40)
    settings = architecture({"architecture": "three_block", "crop": {"size_px": 24}, "maps": 4, "epochs": 2})
    monkeypatch.setattr(pictures, "PORTION_BYTES", 7 * 4 * 24**2)
    for name, images_held in (("all", 30), ("training", 20), ("half", 10)):
        monkeypatch.setattr(pictures, "HELD_BYTES", images_held * 4 * 24**2)
        fit(settings, crops, tmp_path / name)
    held, read, sampled = (load_file(tmp_path / name / "weights.safetensors") for name in ("all", "training", "half"))
    torch.testing.assert_close(held, read, rtol=0, atol=0)
    grey = np.clip((crops.image[:20] + 1000) / 1400, 0, 1)
    assert (held["mean"].item(), held["spread"].item()) == pytest.approx((grey.mean(), grey.std(ddof=1)))
    assert sampled["mean"].item() == pytest.approx(grey[::2].mean())
