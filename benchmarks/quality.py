"""The quality page: its cost with 5,000 nodules, and how many misplaced masks it flags."""

import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

from benchmarks.common import header, row, unpack
from nodulelab.cohorts.cohort import read_cohort
from nodulelab.reporting.quality import most_doubtful_first, quality_sheets

NODULES, MOVED = 5000, 100
SUMMARY = {"images": True, "volumes": True, "simulated": False, "notes": [], "details": []}


def _repeated(table: pd.DataFrame) -> pd.DataFrame:
    longer = table.iloc[np.arange(NODULES) % len(table)].reset_index(drop=True)
    return longer.assign(nodule_id=longer.index.astype(str))


def _opening_s(page: Path) -> float:
    with sync_playwright() as playwright:
        options = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=options).new_page()
        start = time.perf_counter()
        tab.goto(page.as_uri())
        tab.screenshot()
        return time.perf_counter() - start


def quality(data: Path, scratch: Path) -> None:
    table = unpack(data / "lidc-stacks.tar.xz", scratch) / "lidc-stacks/nodules.csv"
    cohort = read_cohort(table, {"format": "table"})
    nodules, locations = _repeated(cohort.nodules), _repeated(cohort.locations)
    # Spaces after its description make each copy a scan of its own, which is opened anew.
    locations["source"] += [" " * (number // len(cohort.nodules)) for number in range(NODULES)]
    start = time.process_time()
    page = quality_sheets("stacks", SUMMARY, nodules, cohort.excluded, locations).page
    building_s = time.process_time() - start
    (scratch / "quality.html").write_text(page, encoding="utf-8")
    header("Nodules", "Processor time to build", "Page", "Time to open")
    row(NODULES, f"{building_s:.0f} s", f"{len(page) / 1e6:.0f} MB", f"{_opening_s(scratch / 'quality.html'):.1f} s")

    rng, nodules, locations = np.random.default_rng(0), cohort.nodules, cohort.locations
    moved, angles = (
        np.isin(nodules.index, rng.choice(len(nodules), MOVED, False)),
        rng.uniform(0, 2 * np.pi, len(nodules)),
    )
    pixels = (0.75 * moved * nodules["diameter_mm"] / nodules["spacing_mm"]).to_numpy()
    steps = np.rint([0 * pixels, pixels * np.sin(angles), pixels * np.cos(angles)]).astype(int).T
    locations[["slice", "row", "column"]] += steps
    locations["mask_start"] = list(np.stack(locations["mask_start"]) + steps)
    flagged = most_doubtful_first(nodules, locations, 1).sort_index()["checks"].map(bool)
    header("Masks", "Flagged")
    for name, chosen in (("Moved by three quarters of their diameter", moved), ("As drawn", ~moved)):
        row(name, f"{flagged[chosen].sum()} of {chosen.sum():,}")
