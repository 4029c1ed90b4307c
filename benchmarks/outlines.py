"""The outlining model against LIDC-IDRI's readers. Each patient is outlined by copies that never saw them."""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.common import header, row, unpack, with_interval
from nodulelab.builtin.additions import all_outlined
from nodulelab.cohorts.cohort import Cohort, read_cohort
from nodulelab.imaging import masks
from nodulelab.imaging.cutting import CENTRE, Site, cut_all, stored_masks, visit, voxel_mm
from nodulelab.imaging.readers import laid_together
from nodulelab.imaging.scans import Mask
from nodulelab.imaging.settings import Crop
from nodulelab.runtime.job import usable_cores
from training.data import read_stacks


def clicked(cohort: Cohort) -> Cohort:
    """Without masks and sizes, and with each point 1 mm from the middle of the readers' mask, in a random direction."""
    given, rng = stored_masks(cohort.locations), np.random.default_rng(0)

    def click(number: int, site: Site) -> np.ndarray:
        mask, way = given[number], rng.normal(size=3)
        assert mask is not None
        middle = np.argwhere(masks.region(mask.votes, "half")).mean(0) + mask.start
        return np.clip(middle + way / np.linalg.norm(way) / voxel_mm(site.scan), -0.49, site.scan.shape - 0.51)

    points = pd.DataFrame(list(visit(cohort.locations, click).values()), columns=CENTRE)
    return replace(
        cohort,
        nodules=cohort.nodules.assign(has_mask=False, diameter_mm=np.nan),
        locations=cohort.locations.assign(**points, mask_votes=None, mask_readers=None),
    )


def _dice(one: np.ndarray, other: np.ndarray) -> float:
    return float(2 * (one & other).sum() / (one.sum() + other.sum()))


def _agreement(given: Mask, drawn: Mask | None, bits: bytes | None) -> dict[str, float]:
    """On equal terms, the model and each reader in turn are compared with half of the other readers."""
    readers = np.frombuffer(bits, "<u2").reshape(given.votes.shape) if bits else given.votes
    nothing = Mask(given.start, np.zeros((1, 1, 1), np.uint8))
    votes, readers, ours = laid_together([given, Mask(given.start, readers), drawn or nothing])[1]
    half, ours = masks.region(votes, "half"), ours > 0
    own = [each for bit in range(16) if bits and (each := readers >> bit & 1 > 0).any()]
    pairs = [(each, masks.region(votes - each, "half")) for each in own]
    return {
        "readers": len(own) or 1,
        "dice": _dice(ours, half),
        "volume_error": ours.sum() / half.sum() - 1,
        "model_on_others": float(np.mean([_dice(ours, others) for _, others in pairs] or np.nan)),
        "reader_on_others": float(np.mean([_dice(each, others) for each, others in pairs] or np.nan)),
    }


def _compared(cohort: Cohort) -> tuple[pd.DataFrame, Cohort]:
    found, given = all_outlined(clicked(cohort), usable_cores()), stored_masks(cohort.locations)
    each = zip(given, stored_masks(found.locations), cohort.locations["mask_readers"], strict=True)
    sizes = visit(cohort.locations, lambda number, site: masks.diameter_mm(given[number], site.scan.pixel_mm))  # type: ignore[arg-type]
    table = pd.DataFrame([_agreement(mask, drawn, bits) for mask, drawn, bits in each if mask])
    return table.assign(
        patient_id=cohort.nodules["patient_id"],
        label=cohort.nodules["ratings"].map(np.mean) >= 3.5,
        readers_mm=list(sizes.values()),
        model_mm=found.nodules["diameter_mm"],
    ), found


def _size_auc(table: pd.DataFrame, column: str) -> float:
    return roc_auc_score(table["label"], table[column].fillna(table[column].median()))


def _stacks(cohort: Cohort) -> None:
    table = _compared(cohort)[0]
    agreed = table[table["readers"] >= 3]
    header("Measure", "Nodules", "Value")
    measures: list[tuple[str, pd.DataFrame, Callable[[pd.DataFrame], float]]] = [
        ("Dice against half of the readers", agreed, lambda t: t["dice"].mean()),
        ("The model against half of the other readers", agreed, lambda t: t["model_on_others"].mean()),
        ("A reader against half of the other readers", agreed, lambda t: t["reader_on_others"].mean()),
        ("Their difference", agreed, lambda t: (t["model_on_others"] - t["reader_on_others"]).mean()),
        ("Median error of the volume, as a share", agreed, lambda t: t["volume_error"].median()),
        ("Dice above 20 mm", agreed[agreed["readers_mm"] > 20], lambda t: t["dice"].mean()),
        ("Median volume error above 20 mm", agreed[agreed["readers_mm"] > 20], lambda t: t["volume_error"].median()),
        ("Dice with one or two readers", table[table["readers"] < 3], lambda t: t["dice"].mean()),
        ("AUC of the model's diameter", table, lambda t: _size_auc(t, "model_mm")),
        ("AUC of the readers' diameter", table, lambda t: _size_auc(t, "readers_mm")),
        ("Their difference", table, lambda t: _size_auc(t, "model_mm") - _size_auc(t, "readers_mm")),
    ]
    for name, rows, statistic in measures:
        row(name, len(rows), with_interval(rows, statistic))
    row("No outline", len(table), (table["volume_error"] == -1).sum())


def _picture(cohort: Cohort, found: Cohort, path: Path) -> None:
    crop = Crop(view="orthogonal", size_px=112, spacing_mm=0.4)
    given, drawn = cut_all(cohort.locations, crop), cut_all(found.locations.assign(**cohort.locations[CENTRE]), crop)
    figure, axes = plt.subplots(3, len(given), figsize=(1.5 * len(given), 4.5), layout="constrained")
    for (plane, number), axis in np.ndenumerate(axes):
        axis.imshow(given.image[number, plane], cmap="gray", vmin=-1000, vmax=400, origin="lower" if plane else None)
        for crops, colour in ((given, "#56B4E9"), (drawn, "#E69F00")):
            axis.contour(masks.region(crops.mask[number], "half")[plane], [0.5], colors=colour, linewidths=0.8)
        axis.axis("off")
    figure.savefig(path, dpi=110)


def _elsewhere(cohort: Cohort) -> None:
    """Random points of the whole series, by what they lie in."""
    rng, scans = np.random.default_rng(0), cohort.locations.drop_duplicates("source")

    def random_points(_: int, site: Site) -> pd.DataFrame:
        voxels = rng.integers([0, 100, 60], site.scan.shape - np.array([0, 100, 60]), (600, 3))
        hu = np.median(site.scan.squares(voxels, 3, -1000), (1, 2))
        kinds = np.select([hu < -750, hu > -150], ["Air or clear lung", "Fat, muscle, heart or bone"], "Between those")
        return pd.DataFrame(voxels.astype(float), columns=CENTRE).assign(kind=kinds).groupby("kind").head(50)

    points = visit(scans, random_points)
    rows = [scans.index[number] for number, some in points.items() for _ in range(len(some))]
    table, bare = pd.concat(points.values(), ignore_index=True), clicked(cohort)
    nodules, locations = (each.loc[rows].reset_index(drop=True) for each in (bare.nodules, bare.locations))
    found = all_outlined(replace(bare, nodules=nodules, locations=locations.assign(**table[CENTRE])), threads=1)
    header("A random point in", "Points", "Get a reason and no mask")
    for kind, refused in (~found.nodules["has_mask"]).groupby(table["kind"]):
        row(kind, len(refused), refused.sum())


def _series(cohort: Cohort) -> None:
    table, found = _compared(cohort)
    header("Readers", "Diameter, mm", "The model's", "Dice", "Error of the volume")
    for each in table.sort_values("readers_mm").itertuples():
        row(
            each.readers,
            f"{each.readers_mm:.1f}",
            f"{each.model_mm:.1f}",
            f"{each.dice:.2f}",
            f"{each.volume_error:+.0%}",
        )
    row("All", "", "", f"{table['dice'].mean():.3f}", f"median {table['volume_error'].median():+.0%}")
    _picture(cohort, found, Path("outlines.png"))
    _elsewhere(cohort)


def outlines(data: Path, scratch: Path) -> None:
    for patient in ("0001", "0012"):
        unpack(data / f"lidc-scans/LIDC-IDRI-{patient}.tar.xz", scratch / "series")
    _series(read_cohort(scratch / "series", {"format": "lidc"}))
    _stacks(read_stacks(data, scratch))


def write_points(folder: Path) -> None:
    """The table of lidc-stacks with such a point in place of the masks and the size."""
    cohort, table = read_cohort(folder / "nodules.csv", {"format": "table"}), pd.read_csv(folder / "nodules.csv")
    points = visit(clicked(cohort).locations, lambda _, site: site.scan.points(site.centre))
    table = table.drop(columns=table.filter(regex="^(mask|diameter_mm)").columns)
    table.join(pd.DataFrame(list(points.values()), columns=[*"xyz"])).to_csv(folder / "points.csv", index=False)


if __name__ == "__main__":
    write_points(Path(sys.argv[1]))
