"""Peak memory of one fold on more cubes than memory holds: `python -m benchmarks.cubes [NUMBER]`, on Linux."""

import resource
import subprocess
import sys
import time
import zipfile
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from nodulelab.imaging.crops import ORIGINAL
from nodulelab.networks.devices import prepare_device
from nodulelab.networks.fitting import fit_network
from nodulelab.networks.outcome import SCORES, Outcome
from nodulelab.networks.pictures import Pictures
from nodulelab.networks.settings import architecture
from nodulelab.sampling.folds import Fold
from nodulelab.sampling.splits import TEST, TRAIN, VALIDATION

SIDE_PX, SHARD = 64, 1000
NETWORK = {
    "architecture": "compact_3d",
    "crop": {"view": "volume", "size_px": SIDE_PX, "spacing_mm": 1},
    "channels": "grey+mask",
    "input_px": 24,
    "batch_size": 32,
    "epochs": 1,
}


def write_shards(folder: Path, shards: int) -> list[Path]:
    """Sparse files, which take little disk: each cube is blank but for a square, darker where its number is odd."""
    image = np.zeros((SHARD, SIDE_PX, SIDE_PX, SIDE_PX), np.int16)
    image[:, 32, 24:40, 24:40] = np.random.default_rng(0).integers(0, 400, (SHARD, 16, 16))
    image[1::2, 32, 24:40, 24:40] -= 600
    pixels, paths = folder / "pixels.npz", [folder / f"{shard}.npz" for shard in range(shards)]
    np.savez(
        pixels,
        image=image,
        mask=np.zeros(image.shape, np.uint8),
        spacing_mm=np.ones((SHARD, 3)),
        truncated=np.zeros(SHARD, bool),
    )
    for shard, path in enumerate(paths):
        subprocess.run(["cp", "--sparse=always", paths[0] if shard else pixels, path], check=True)
    for shard, path in enumerate(paths):
        with zipfile.ZipFile(path, "a") as archive, archive.open("nodule_id.npy", "w") as member:
            np.save(member, (shard * SHARD + np.arange(SHARD)).astype(str))
    return paths


def cubes(count: int = 50_000) -> None:
    """The input statistics, a whole epoch, its validation, and the scores of the validation and test cubes."""
    numbers = np.arange(count // SHARD * SHARD)
    roles = np.random.default_rng(0).choice([TRAIN, VALIDATION, TEST], len(numbers), p=[0.8, 0.1, 0.1])
    samples = pd.DataFrame({"nodule_id": numbers.astype(str), "patient_id": numbers, "label": numbers % 2})
    samples = samples.assign(copy=ORIGINAL, repeat=0, fold=0, role=roles)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        # In a process of its own, whose memory is not counted.
        with get_context("spawn").Pool(1) as pool:
            paths = pool.apply(write_shards, (folder, count // SHARD))
        start = time.process_time()
        pictures = Pictures.from_files(architecture(NETWORK), {"crops": paths})
        fit_network(pictures, samples, Fold(0, 0), 0, prepare_device(1, gpus=0), None, folder)
        print(
            f"{len(samples):,} cubes of {SIDE_PX}^3 in {sum(path.stat().st_size for path in paths) / 1e9:.1f} GB: "
            f"{len(pd.read_parquet(folder / SCORES)):,} scored, "
            f"validation AUC {Outcome.read(folder).validation_score}, "
            f"{time.process_time() - start:.0f} s of processor time, "
            f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB at the peak, with mapped pages."
        )


if __name__ == "__main__":
    cubes(*map(int, sys.argv[1:]))
