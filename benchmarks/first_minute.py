"""The README's two commands on one simulated scan: what they take, and the picture of what they give."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import SimpleITK as sitk

from benchmarks.common import HOST, execute, header, row, unpack
from nodulelab.cohorts.cohort import read_cohort
from nodulelab.simulation.chest import simulate_chest

COMMANDS = (("segment", "points.csv"), ("predict", "builtin:ratings", "points.csv"))
HALF_PX = 30


def _picture(folder: Path) -> None:
    chest = simulate_chest(np.random.default_rng(3))
    nodule = max(chest.nodules, key=lambda each: each.diameter_mm)
    image = sitk.GetImageFromArray(chest.image)
    image.SetSpacing(chest.spacing_mm[::-1])
    image.SetOrigin(chest.origin_mm)
    sitk.WriteImage(image, folder / "ct.nii.gz")
    place = dict(zip("xyz", chest.point_mm(nodule.centre), strict=True))
    pd.DataFrame([{"patient_id": "P1", "image": "ct.nii.gz", **place}]).to_csv(folder / "points.csv", index=False)
    for command in COMMANDS:
        execute(folder, HOST / "nodulelab", *command)
    found, score = pd.read_csv(folder / "outlines/nodules.csv").iloc[0], pd.read_csv(folder / "scores.csv")["score"][0]
    mask = sitk.GetArrayFromImage(sitk.ReadImage(folder / "outlines" / found["mask"]))

    plane, down, across = nodule.centre.astype(int)
    figure, axes = plt.subplots(1, 3, figsize=(9, 2.9), width_ratios=[1.45, 1, 1], layout="constrained")
    titles = ("A point in a simulated scan", f"Its outline: {found['diameter_mm']:.1f} mm", "Its score")
    for axis, title in zip(axes, titles, strict=True):
        axis.set_title(title)
        axis.axis("off")
    for axis in axes[:2]:
        axis.imshow(chest.image[plane], cmap="gray", vmin=-1000, vmax=400, interpolation="bicubic")
    axes[0].plot(across, down, "+", color="#D55E00", markersize=12, markeredgewidth=2)
    axes[1].contour(mask[plane], [0.5], colors="#E69F00", linewidths=2)
    axes[1].set(xlim=(across - HALF_PX, across + HALF_PX), ylim=(down + HALF_PX, down - HALF_PX))
    axes[2].text(0.5, 0.58, f"{score:.2f}", ha="center", size=40)
    axes[2].text(0.5, 0.25, "the chance that radiologists\nwould call it suspicious", ha="center", size=11)
    figure.savefig("first-minute.png", dpi=100)


def first_minute(data: Path, scratch: Path) -> None:
    _picture(scratch)
    series = unpack(data / "lidc-scans/LIDC-IDRI-0012.tar.xz", scratch / "series")
    points = read_cohort(series, {"format": "lidc"}).nodules[["patient_id", "x", "y", "z"]].assign(image=series)
    header("Points in a DICOM series of about 130 slices", *(f"`{command[0]}`" for command in COMMANDS))
    for count in (1, len(points)):
        (folder := scratch / str(count)).mkdir()
        points[:count].to_csv(folder / "points.csv", index=False)
        row(count, *(f"{execute(folder, HOST / 'nodulelab', *command).wall_s:.1f} s" for command in COMMANDS))
