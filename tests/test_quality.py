import base64
import io
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from builders import cropped, feature_sheet, point, save, table_cohort
from nodulelab.cohorts.cohort import read_cohort
from nodulelab.reporting import quality
from nodulelab.reporting.distributions import distributions
from nodulelab.reporting.doubts import doubts
from nodulelab.reporting.pictures import OUTLINE, side_by_side

SHAPE, CENTRE = (30, 70, 80), (15, 35, 40)
SUMMARY = {"images": True, "volumes": True, "simulated": False, "notes": [], "details": ["secret.nrrd had specks."]}


def ball(radius_mm, centre=CENTRE):
    return np.linalg.norm((np.moveaxis(np.indices(SHAPE), 0, -1) - centre) * [2, 0.9, 0.7], axis=-1) <= radius_mm


def scan(path, solid):
    noise = np.random.default_rng(list(path.name.encode())).normal(0, 15, SHAPE)
    return save((np.where(solid, 30, -880) + noise).astype(np.int16), path).name


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quality")
    vessel = np.broadcast_to(ball(3)[15], SHAPE)
    cases = {
        "sound": (ball(5), ball(5), {}),
        "mass": (ball(18), ball(18), {}),
        "in_cm": (ball(16), ball(16), {"diameter_mm": 3.2}),
        "vessel": (vessel, vessel, {}),
        "shifted": (ball(5), ball(5, (15, 35, 48)), {}),
        "missed": (ball(5), None, point((15, 10, 10))),
    }
    rows = [
        {
            "patient_id": f"secret-{name}",
            "nodule_id": f"secret-{name}",
            "image": scan(folder / f"secret-{name}.nrrd", solid),
            "mask": "" if mask is None else save(mask.astype(np.uint8), folder / f"secret-{name}-mask.nrrd").name,
            "label": ["benign", "Malignant"][number % 2],
            "site": ["<i>North</i>", "South"][number // 4],
            **more,
        }
        for number, (name, (solid, mask, more)) in enumerate(cases.items())
    ]
    return table_cohort(folder, [*rows, {"patient_id": "secret", "image": "secret-gone.nrrd", **point(CENTRE)}])


def sheets(cohort, threads=1, **summary):
    return quality.quality_sheets("c", SUMMARY | summary, cohort.nodules, cohort.excluded, cohort.locations, threads)


def test_each_fault_is_named_and_the_sound_nodule_comes_last(cohort):
    shown = quality.most_doubtful_first(cohort.nodules, cohort.locations, 1)
    checks = dict(zip(shown["nodule_id"].str.removeprefix("secret-"), shown["checks"], strict=True))
    assert {*list(checks)[:2]} == {"shifted", "missed"}
    assert list(checks)[-2:] == ["mass", "sound"]
    assert checks.pop("shifted")[0] == "with air in the outline"
    assert checks == {
        "missed": ["in air", "without an outline"],
        "in_cm": ["of another size than outlined"],
        "vessel": ["elongated"],
        "mass": ["over 30 mm"],
        "sound": [],
    }
    assert set(shown.query("span_mm == 80")["nodule_id"]) == {"secret-mass", "secret-in_cm"}


def test_every_nodule_has_three_planes_and_the_shared_page_names_no_one(cohort):
    page, shared, headline = sheets(cohort, outlines={"drawn": 5, "failed": 1})
    for text in (page, shared):
        pictures = [base64.b64decode(data) for data in re.findall(r'webp;base64,([^"]+)', text)]
        assert [Image.open(io.BytesIO(each)).size for each in pictures] == [(3 * 104 + 4, 104)] * 6
        assert "A model drew the outlines" in text
        assert "Site &lt;i&gt;North" in text
    assert all(word in page for word in ("secret-sound", "secret-gone.nrrd", "secret.nrrd had specks"))
    assert "secret" not in shared + headline
    assert "Case 6" in shared
    assert headline.startswith("6 nodules of 6 patients: 3 Malignant, 3 benign. Left out: 1, of which 1 for a fault")
    assert "Worth a second look: 5 " in headline
    assert "A model" not in sheets(cohort).page
    assert sheets(cohort, threads=2) == sheets(cohort)


def test_a_vast_list_pictures_its_most_doubtful_and_says_so(cohort, monkeypatch):
    monkeypatch.setattr(quality, "MOST_PICTURED", 1)
    page = sheets(cohort).page
    assert re.findall("<figcaption><b>(.*?)</b>", page) == ["secret-missed"]
    assert "5 further nodules have no picture" in page


def test_the_head_is_at_the_top_and_the_outline_on_the_edge(tmp_path):
    # In LPS, z rises towards the head.
    image = scan(tmp_path / "a.nrrd", ball(5) | ball(3, (22, 35, 40)))
    cohort = table_cohort(
        tmp_path, [{"image": image, "mask": save(ball(5).astype(np.uint8), tmp_path / "m.nrrd").name}]
    )
    picture = side_by_side(cropped(cohort, 40, 1, "orthogonal"))
    for left in (42, 84):
        assert picture[5, left + 20, 2] > 150 > 50 > picture[33, left + 20, 2]
    edge = np.argwhere((picture[:, :40] == OUTLINE).all(-1))
    assert np.linalg.norm(edge - 20, axis=1) == pytest.approx(4.5, abs=1.1)


def test_distributions_by_class_and_site():
    nodules = pd.DataFrame(
        {
            "patient_id": list("aabcd"),
            "diameter_mm": [4, 6, 20, 30, np.nan],
            "spacing_mm": np.nan,
            "slice_thickness_mm": [1, 1, 1, 5, 5],
            "manufacturer": ["GE", "GE", "GE", "Siemens", None],
            "site": [1.0, 1.0, 1.0, 2.0, 2.0],
        }
    )
    spread = distributions(nodules, pd.Series(["benign"] * 2 + ["malignant"] * 3))
    rows = {row["name"]: row for row in spread["rows"]}
    assert list(rows) == ["All", "Benign", "Malignant", "Site 1", "Site 2"]
    assert [axis["title"] for axis in spread["axes"]] == ["Diameter", "Slice thickness"]
    assert [(each["summary"], each["missing"]) for each in rows["Malignant"]["histograms"]] == [
        ("25 (20 to 30)", 1),
        ("5 (1 to 5)", 0),
    ]
    assert (rows["Site 1"]["patients"], rows["Site 1"]["classes"]) == (2, [("benign", 2), ("malignant", 1)])
    assert rows["Site 2"]["scanners"] == [("Siemens", 1), ("not given", 1)]


def test_nearness_to_a_limit_orders_the_unflagged_but_never_outweighs_a_flag():
    found = doubts(pd.DataFrame({"has_mask": False, "centre_hu": [0, -770, 0], "diameter_mm": [8, 29, 31]}))
    assert found["doubt"].is_monotonic_increasing
    assert found["reasons"].tolist() == [[], [], ["Over 30 mm: a mass"]]


def test_a_sheet_of_features_gets_a_page_without_pictures(tmp_path):
    feature_sheet(10).to_csv(tmp_path / "t.csv", index=False)
    page, _, headline = sheets(read_cohort(tmp_path / "t.csv", {"format": "features"}), images=False, volumes=False)
    assert headline == "10 nodules of 10 patients: 5 with label 0, 5 with label 1.\n"
    assert "<img" not in page
