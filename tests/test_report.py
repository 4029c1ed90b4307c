import os
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from builders import snakemake
from nodulelab.reporting.spreadsheets import write_csv

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None and not os.environ.get("CI"):
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.mark.parametrize(
    ("page_path", "expected"),
    [
        (
            "studies/a/report.html",
            ["Not scored, because a network diverged", "no size baseline", "Sweeps", "Embeddings"],
        ),
        (
            "studies/b/report.html",
            ["Per patient", "External test: other", "diameter alone", "Feature importance"],
        ),
        ("studies/leaking/report.html", ["leaks on purpose", "These scans are simulated"]),
        ("studies/five/report.html", ["five classes"]),
        ("cohorts/scans/quality.html", ["Kept and left out"]),
        ("cohorts/discs/quality.html", ["<script>alert(1)</script>"]),
    ],
)
def test_a_page_opens_whole_and_offline(finished, browser, page_path, expected):
    page, trouble, address = browser.new_page(), [], (finished / "results" / page_path).as_uri()
    for event in ("pageerror", "console", "dialog"):
        page.on(event, lambda found: trouble.append(found))
    page.on("request", lambda request: request.url.startswith(("data:", address)) or trouble.append(request.url))
    page.goto(address)
    page.evaluate("Promise.all([...document.images].map(image => (image.loading = 'eager', image.decode())))")
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert trouble == []
    assert widths
    assert min(widths) > 0
    assert page.locator("script").count() == 0
    assert [text for text in expected if text not in page.inner_text("body")] == []


def test_snakemakes_report_carries_the_same_items_and_nothing_shared_names_a_patient(finished, tmp_path):
    snakemake(finished, "--report", tmp_path / "all.zip")
    with zipfile.ZipFile(tmp_path / "all.zip") as archive:
        names = {name.rsplit("/", 1)[-1] for name in archive.namelist()}
        shared = {name: archive.read(name) for name in archive.namelist()}
    study = finished / "results/studies/b"
    assert {path.name for path in [*study.glob("figures/*.svg"), *study.glob("tables/*.csv")]} | {
        "quality.html"
    } <= names
    assert {"roc.svg", "calibration.svg", "training.svg", "tsne.svg", "importance.svg", "metrics.csv"} <= names

    shared |= {
        path: path.read_bytes() for path in [study / "report.html", *study.glob("figures/*"), *study.glob("tables/*")]
    }
    private = [
        b"alert(1)",
        b">Qn1",
        b"\nQn1",
        b"path: other",
        b"SIM-",
        os.fsencode(finished.parent),
        os.fsencode(Path.home() / ".cache"),
    ]
    assert [(name, word) for name, content in shared.items() for word in private if word in content] == []
    key = pd.read_csv(study / "cases.csv").query("cohort == 'discs'").set_index("case")["nodule_id"]
    numbered = pd.read_csv(study / "tables/predictions.csv")
    assert numbered["case"].map(key).tolist() == pd.read_parquet(study / "predictions.parquet")["nodule_id"].tolist()


def test_text_stays_text_in_a_csv(tmp_path):
    write_csv(pd.DataFrame({"id": ["=1+1", "@a", "-2+3", "-2", "P1"], "value": -1.5}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().split() == [
        "id,value",
        "'=1+1,-1.5",
        "'@a,-1.5",
        "'-2+3,-1.5",
        "-2,-1.5",
        "P1,-1.5",
    ]
