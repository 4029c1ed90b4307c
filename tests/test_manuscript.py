"""The folder for submission, read back as a journal would get it."""

import io
import os
import re
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import docx
import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree, html
from PIL import Image
from scipy.special import expit

from builders import ROOT, execute, feature_sheet, launch, planned, write_config
from nodulelab.classifiers.settings import CLASSIFIERS, classifier
from nodulelab.evaluation.saliency import attribution
from nodulelab.features.clinical_settings import CLINICAL_MODELS
from nodulelab.features.settings import FEATURE_SETS, feature_set
from nodulelab.models import predict
from nodulelab.networks.network import Network
from nodulelab.networks.settings import ARCHITECTURES, architecture
from nodulelab.planning.config import resolve
from nodulelab.reporting import checklists
from nodulelab.reporting.descriptions import describe
from nodulelab.reporting.document import MARK, Paragraph, Table, printable
from nodulelab.reporting.explained import mean_losses
from nodulelab.reporting.explanation_figures import Axis, nomogram_scales
from nodulelab.reporting.formula import linear_model
from nodulelab.reporting.references import REFERENCES
from nodulelab.reporting.report import build_document
from nodulelab.reporting.results import Results
from nodulelab.reporting.word_file import _widths_mm
from nodulelab.steps.settings import STEPS
from nodulelab.storage.layout import StudyFiles

POSITIVE, NEGATIVE, AGE = "$ca<b>nc_er$ {0}", "=доброкач", "_Âge $x^2$ <i>{years}</i>"
SITES = ["<svg/onload=x> & co", "=1+1", "Ωμέγα {{7*7}}"]
STUDY = {
    "name": "s",
    "cohort": "home",
    "external": "away",
    "split": {"scheme": "given", "column": "part"},
    "labels": {"column": "histology", "positive": [POSITIVE], "negative": [NEGATIVE]},
    "features": {"table": {"kind": "columns", "columns": ["good", "age", "sex", "noise0", "diameter_mm"]}},
    "models": {"_line": {"classifier": "logistic", "features": ["table"], "C": 1}},
    "scores": {"reader": {"column": "grade", "threshold": 9}},
    "primary": "_line",
    "report": {"names": {"Age": AGE}, "subgroups": ["age"], "sensitivities": [0.8, 0.95]},
}
STUDY["models"]["_line"]["steps"] = [{"step": "combat", "batch": "site"}, {"step": "univariate", "keep": 5}]


def sheet(patients, seed, prefix):
    table, rng = feature_sheet(patients, noise=1, seed=seed, prefix=prefix), np.random.default_rng(seed + 9)
    labels, site = table.pop("label").to_numpy(), rng.integers(3, size=patients)
    return table.assign(
        histology=np.where(labels, POSITIVE, NEGATIVE),
        good=table["good"] * (1 + site / 3) + site / 2,
        site=np.array(SITES)[site],
        age=np.where(np.arange(patients) % 9, rng.normal(60 + 8 * labels, 9).round(), np.nan),
        sex=np.where(rng.random(patients) < 0.3 + 0.4 * labels, "F", "M"),
        diameter_mm=np.exp(rng.normal(2 + 0.4 * labels, 0.4)).round(1),
        grade=rng.integers(1, 6, patients),
        record=7_700_000 + np.arange(patients),
        part=np.where(np.arange(patients) < 80, "train", "test"),
    )


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    """Its external cohort is tiny, and has a site that training lacked."""
    folder = tmp_path_factory.mktemp("paper")
    home, away = sheet(143, 0, "SECRET"), sheet(9, 1, "HIDDEN")
    home.loc[[0, 1, 2], "histology"] = away.loc[0, "histology"] = None
    away.loc[1, "site"] = "new"
    home["Weight <kg>"], away["Weight <kg>"] = [*range(50, 191), "not weighed", 60], 70
    home.to_csv(folder / "home.csv", index=False)
    away.to_csv(folder / "away.csv", index=False)
    write_config(folder, {name: {"format": "features", "path": f"{name}.csv"} for name in ("home", "away")}, STUDY)
    launch(folder, "run")
    return StudyFiles(folder / "results/studies/s")


def prose_of(study):
    return "\n".join(each.text for each in docx.Document(study.submission / "manuscript.docx").paragraphs)


def read_results(name):
    return Results.read(resolve(yaml.safe_load(Path("config.yaml").read_text()))[1][name])


def text_of(blocks):
    return " ".join(block.text for block in blocks if isinstance(block, Paragraph))


def table_of(study, name):
    return pd.read_csv(next(study.submission.glob(f"tables/Table_*[0-9]_{name}.csv")), dtype=str, index_col=0)


def numbers(pattern, text):
    """`#` stands for a number."""
    found = re.search(pattern.replace("#", "(\u2212?[0-9]+(?:[.][0-9]+)?)"), text)
    assert found, pattern
    return [float(each.replace("\u2212", "-")) for each in found.groups()]


def assert_prose_has_the_metrics(text, test, model):
    metrics = test.metrics.query("model == @model").set_index("metric")[["value", "low", "high"]]
    said = {"auc": r"had an AUC of # \(95% CI # to #\)", "brier": r"Brier score # \(# to #\)"}
    if "sensitivity" in metrics.index:
        said |= {name: rf"a {name} of # \(# to #\)" for name in ("sensitivity", "specificity")}
        said |= {"ppv": r"positive predictive value was # \(# to #\)", "npv": r"negative predictive value # \(# to #\)"}
    for name, pattern in said.items():
        if metrics.loc[name].notna().all():
            assert numbers(pattern, text) == pytest.approx(metrics.loc[name].tolist(), abs=5.1e-4), name
    tested = test.predictions.query("model == @model")
    assert numbers("with # nodules of # patients", text) == tested[["nodule_id", "patient_id"]].nunique().tolist()


def test_the_prose_has_the_numbers_of_the_tables(paper):
    own, external = prose_of(paper).partition("\nResults\n")[2].split("External test: away")
    assert_prose_has_the_metrics(own, paper, "_line")
    assert_prose_has_the_metrics(external, paper.external, "_line")
    tested = paper.predictions.query("model == '_line'")
    counts = [each for label in (1, 0) for each in tested["predicted"][tested["label"] == label].agg(["sum", "size"])]
    assert numbers("found # of # positive nodules and called # of # negative", own) == counts
    slope = paper.read("calibration").query("model == '_line' and metric == 'slope'")[["value", "low", "high"]]
    assert numbers(r"slope was # \(95% CI # to #\)", own) == pytest.approx(slope.iloc[0].tolist(), abs=5.1e-3)
    row = paper.comparisons.query("model == '_line' and reference == 'size'").iloc[0]
    said = numbers(r"difference was # \(corrected 95% CI # to #; corrected p [=<] #; DeLong's p [=<] #\)", own)
    expected = [*row[["difference", "low_corrected", "high_corrected"]], *row[["p_corrected", "p_delong"]].clip(0.001)]
    assert said == pytest.approx(expected, abs=5.1e-4)
    assert "Of the 143 nodules in the cohort “home”, 3 were left out" in own
    assert "Of the 9 nodules in the external cohort “away”, 1 was left out" in own
    assert "too small for a conclusion" in external


def test_every_kind_of_study_gets_a_manuscript_with_its_own_numbers(finished):
    for folder in (finished / "results/studies").iterdir():
        study, text = StudyFiles(folder), prose_of(StudyFiles(folder))
        assert_prose_has_the_metrics(text, study, study.choices["put_forward"])
        assert not re.search(r"\bnan\b|\bNone\b|n/a|\ue000", text), folder.name
        body, _, rest = text.partition("\nReferences\n")
        shown = {path.name.split("_")[0] + " " + path.name.split("_")[1] for path in study.submission.glob("*/[FT]*")}
        assert set(re.findall(r"(?:Table|Figure) S?\d+", body)) == shown, folder.name
        cited = dict.fromkeys(each for group in re.findall(r"\[([\d, ]+)\]", body) for each in group.split(", "))
        assert list(cited) == re.findall(r"^(\d+)\. ", rest, re.MULTILINE), folder.name


def test_the_methods_describe_only_what_ran(finished):
    with_masks, without = (prose_of(StudyFiles(finished / "results/studies" / name)) for name in ("best", "a"))
    assert "PyRadiomics defines" in with_masks
    assert "Captum" in with_masks
    assert "PyRadiomics" not in without
    assert "negative not sampled" in without
    assert "The feature set “glcm” (96 features)" in without


@pytest.mark.parametrize("family", [FEATURE_SETS, STEPS, CLASSIFIERS, ARCHITECTURES, CLINICAL_MODELS.values()])
def test_every_built_in_method_has_words_of_its_own_and_cites_known_works(paper, monkeypatch, family):
    monkeypatch.chdir(paper.folder.parents[2])
    results, needed = read_results("s"), {"features": ["table"], "batch": "site", "field_mm": None}
    for kind in family:
        given = {key: value for key, value in needed.items() if key in kind.model_fields}
        if not any(field.is_required() for key, field in kind.model_fields.items() if key not in given):
            text = describe(kind(**given), results)
            assert len(re.sub(r"\(.*?\)", "", MARK.sub("", text)).split()) > 1, text
            assert {key for _, keys in MARK.findall(text) for key in keys.split(",")} <= set(REFERENCES)


def test_a_description_tells_searched_values_from_lists_and_holds_no_path(paper, monkeypatch):
    monkeypatch.chdir(paper.folder.parents[2])
    results, parameters = read_results("s"), {"featureClass": {"shape": []}, "setting": {"resegmentRange": [-900, 400]}}
    own = classifier(
        {"classifier": "/home/ward/mine.py:Net", "features": ["t"], "k": [1, 2], "start": "/home/ward/w.pt"}
    )
    assert describe(own, results) == "the authors' own Net (k = 1 or 2; start = w.pt)"
    text = describe(feature_set({"kind": "radiomics", "parameters": parameters}), results)
    assert text.endswith("{featureClass: {shape: []}, setting: {resegmentRange: [-900, 400]}}")


def test_table_1_describes_each_set_by_class_with_its_missing_values(paper):
    table, home = table_of(paper, "characteristics"), sheet(143, 0, "")
    own, column = home[80:].query("histology == @POSITIVE"), table[f"Test set {POSITIVE}"]
    assert [name.split()[0] for name in table] == ["Development"] * 2 + ["Test"] * 2 + ["External:"] * 2
    assert numbers(r"# \(#\u2013#\)", column[AGE]) == pytest.approx(own["age"].quantile([0.5, 0.25, 0.75]), abs=0.051)
    assert [numbers("#", cell) for cell in column["\u2003Missing"]] == [[own["age"].isna().sum()], [1]]
    assert numbers("#", column["Weight <kg>"]) == [(own.index + 50).to_series()[:-1].median()]
    assert column["\u2003F"] == f"{(own['sex'] == 'F').sum()} ({(own['sex'] == 'F').mean():.0%})"


def test_a_count_has_room_in_its_column_of_the_word_file():
    rows = [["Accuracy at 50% prevalence", "328", "1,348", *["0.832\n(0.783\u20130.872)"] * 4]]
    widths = _widths_mm(Table("t", "Title", ["Set for", "TP", "TN", *"ABCD"], rows, ""))
    # A digit of DejaVu Sans at 8 points is 1.8 mm wide, and each margin takes 1 mm.
    assert widths[1] > 3 * 1.8 + 2 and widths[2] > 4.5 * 1.8 + 2


def test_an_undefined_value_has_no_interval(paper):
    assert table_of(paper, "performance").loc["reader", "PPV"] == "undefined"
    assert "n/a" not in html.parse(paper.report).xpath("string(//body)")


def test_the_formula_gives_the_scores_of_predict(paper, tmp_path):
    folder = paper.folder.parents[2]
    new = pd.concat([pd.read_csv(folder / name) for name in ("home.csv", "away.csv")], ignore_index=True)
    new.to_csv(tmp_path / "new.csv", index=False)
    predict.main(str(paper.model()), str(tmp_path / "new.csv"), str(tmp_path / "scores.csv"), "lps")
    scores = pd.read_csv(tmp_path / "scores.csv")["score"]

    values = new.join(pd.get_dummies(new["sex"].str.lower(), prefix="sex", prefix_sep="=")).add_prefix("table_")
    terms = pd.read_csv(paper.submission / "tables/coefficients.csv").set_index(["batch", "feature"])
    for row, site in new["site"].items():
        own = terms.loc[f"site={site.casefold()}" if site in SITES else "any other site"]
        features = values.loc[row].reindex(own.index).astype(float).fillna(own["median"]).fillna(1)
        assert expit(features @ own["coefficient"]) == pytest.approx(scores[row], abs=1e-9)

    text = prose_of(paper).replace("\u2212", "-")
    site, intercept, lines = re.search(r"for site = (.*) is as follows.*\nz = (.*)\n((?:[+-] .*\n)+)", text).groups()
    printed = {name: float(sign + size) for sign, size, name in re.findall(r"(.) (\S+) \u00d7 \[(.*)\]\n", lines)}
    named = new.rename(columns={"age": AGE, "diameter_mm": "diameter (mm)"})
    named = named.join(pd.get_dummies(new["sex"], prefix="sex", prefix_sep=" = ", dtype=float))[list(printed)]
    missing = table_of(paper, "odds_ratios")["If missing"].str.replace("\u2212", "-").astype(float).dropna()
    by_hand = expit(float(intercept) + named.fillna(missing) @ pd.Series(printed))
    assert named[new["site"] == site].isna().any(axis=None)
    np.testing.assert_allclose(by_hand[new["site"] == site], scores[new["site"] == site], atol=1e-5)


def test_a_formula_says_when_it_needs_a_network_or_further_fits(finished, monkeypatch):
    monkeypatch.chdir(finished)
    results = read_results("b")
    terms = {"feature": ["(intercept)", "multichannel_000"], "coefficient": 1.0, "median": 0.0, "mean": 0.0, "sd": 1.0}
    fits = pd.concat([pd.DataFrame(terms).assign(fit=fit, batch="", threshold=0.5) for fit in ("r0f0", "r1f0")])
    text = text_of(linear_model(replace(results, tables=results.tables | {"coefficients": fits})))
    assert "cannot be applied without that network's weights" in text
    assert "the mean over 2 fits" in text


@given(st.lists(st.floats(0.05, 3) | st.floats(-3, -0.05), min_size=1, max_size=5), st.floats(-3, 3))
def test_a_nomograms_points_add_up_to_its_probabilities(coefficients, intercept):
    axes = [Axis.of_numbers("x", each, -1.3, 2.1, 0.5) for each in coefficients]
    scaled, chances = nomogram_scales(axes, intercept)
    assert max(max(axis.marks.values()) for axis in scaled) == pytest.approx(100)
    # Two readings fix the line from total points to log-odds, on which every marked probability must lie.
    totals = [sum(pick(axis.marks.values()) for axis in scaled) for pick in (min, max)]
    values = [
        [float(pick(axis.marks, key=axis.marks.get).replace("\u2212", "-")) for axis in scaled] for pick in (min, max)
    ]
    for text, total in chances.marks.items():
        assert expit(np.interp(total, totals, intercept + np.array(values) @ coefficients)) == pytest.approx(
            float(text)
        )


def contents(study):
    """Every file of the folder, with the Word file unpacked."""
    found = {path.name: path.read_bytes() for path in study.submission.rglob("*") if path.is_file()}
    with zipfile.ZipFile(io.BytesIO(found.pop("manuscript.docx"))) as archive:
        return found | {name: archive.read(name) for name in archive.namelist()}


def test_nothing_in_the_folder_names_a_patient_or_a_path(paper, finished):
    ids = [b"SECRET", b"HIDDEN", b"7,700,0", b"77000", b"home.csv", b"alert(1)", b"Qn1 ", b"SIM-"]
    for study in [paper, *map(StudyFiles, (finished / "results/studies").iterdir())]:
        private = [*ids, os.fsencode(study.folder.parents[3]), b"results/", os.fsencode(f"{Path.home()}/")]
        for name, content in contents(study).items():
            if name.endswith(".png"):
                content = repr(Image.open(io.BytesIO(content)).info).encode()
            elif name.endswith((".svg", ".pdf")):
                # Pixels and coordinates hold any short string by chance.
                content = re.sub(
                    rb'base64,[^"]*|\b(?:d|x|y|transform)="[^"]*"|stream\n.*?endstream|\d+\.\d+',
                    b"",
                    content,
                    flags=re.S,
                )
            assert [word for word in private if word in content] == [], name
        properties = docx.Document(study.submission / "manuscript.docx").core_properties
        assert properties.author == properties.last_modified_by == ""


def svg_text(study, name):
    root = etree.parse(next(study.submission.glob(f"figures/Figure_*[0-9]_{name}.svg")))
    return " ".join(each.text for each in root.iter("{*}text"))


def test_the_users_text_stays_text_in_every_format(paper):
    page, file = html.parse(paper.report), docx.Document(paper.submission / "manuscript.docx")
    cells = " ".join(cell.text for table in file.tables for row in table.rows for cell in row.cells)
    for text in (POSITIVE, NEGATIVE, AGE, *SITES):
        assert text in page.xpath("string(//body)")
        assert text in cells
    assert page.xpath("//script | //svg | //i | //td/b | //p/b") == []
    for name, texts in {
        "flow": [POSITIVE, NEGATIVE],
        "roc": ["_line"],
        "importance": [AGE],
        "subgroup_areas": SITES,
    }.items():
        for text in texts:
            assert text in svg_text(paper, name)
    for path in [*paper.submission.glob("tables/*"), *paper.folder.glob("tables/*")]:
        texts = pd.read_csv(path, header=None, dtype=str).stack().dropna()
        assert not texts.str.match(r"\s*[=@+]").any(), path.name
    assert f"'{NEGATIVE}" not in cells
    assert f"'\u2003{SITES[1]}" in table_of(paper, "subgroups").index


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="pdftotext is not on PATH")
def test_a_pdf_holds_the_users_text_as_text(paper):
    for name, text in (("flow", POSITIVE), ("flow", NEGATIVE), ("importance", AGE), ("subgroup_areas", SITES[2])):
        path = next(paper.submission.glob(f"figures/Figure_*[0-9]_{name}.pdf"))
        assert text in execute(".", "pdftotext", path, "-")


@given(st.text())
def test_any_text_can_stand_in_xml_and_cites_nothing(text):
    element = etree.Element("p")
    element.text = printable(text + "\x00\ue000see:flow\ue001")
    assert "\ue000" not in element.text


def test_each_figure_comes_in_three_formats_at_a_journals_width(paper):
    names = {path.stem for path in paper.submission.glob("figures/*")}
    assert {"Figure_1_flow", "Figure_2_roc", "Figure_4_external_away_roc", "Figure_6_nomogram"} <= names
    for path in (paper.submission / "figures" / name for name in names):
        picture = Image.open(path.with_suffix(".png"))
        assert picture.info["dpi"] == pytest.approx((300, 300), abs=0.01)
        assert round(picture.width / 300 * 25.4) in (85, 170)
        assert b"/FontFile2" in path.with_suffix(".pdf").read_bytes()
        assert b"<text" in path.with_suffix(".svg").read_bytes()


def test_every_table_and_figure_of_a_leaking_study_says_so(finished):
    study = StudyFiles(finished / "results/studies/leaking")
    captions = re.findall(r"^(?:Table|Figure) S?\d+\. .*", prose_of(study), re.MULTILINE)
    assert len(captions) == len({path.stem for path in study.submission.glob("*/[FT]*")})
    assert all("Leaking protocol" in caption for caption in captions)
    assert all("Leaking protocol" in path.read_text() for path in study.submission.glob("figures/*.svg"))
    assert all(set(pd.read_csv(path)["protocol"]) == {"leaking"} for path in study.submission.glob("tables/*"))


def test_the_checklists_have_every_item_and_point_to_places_that_exist(paper):
    parts = {3: 3, 5: 2, 6: 3, 8: 3, 9: 3, 12: 7, 18: 6, 20: 3, 23: 2, 27: 3}
    tripod = [f"{item}{letter}" for item in range(1, 28) for letter in "abcdefg"[: parts.get(item, 0)] or [""]]
    *_, first, second = docx.Document(paper.submission / "manuscript.docx").tables
    lists = [
        {row.cells[0].text: [cell.text for cell in row.cells[2:]] for row in each.rows[1:]} for each in (first, second)
    ]
    assert [list(each) for each in lists] == [tripod, [str(item) for item in range(1, 59)]]
    text = prose_of(paper)
    for where, rest in (row for each in lists for row in each.values()):
        assert bool(where) != (rest == checklists.AUTHORS)
        for place in re.findall(r"(?:Table|Figure) S?\d+|(?<=Methods: |Results: )[^;]+", where):
            assert re.search(rf"^{place}(\.|$)", text, re.MULTILINE), place
    assert lists[0]["20a"][0] == "Results: Participants; Figure 1"
    assert lists[0]["17"] == lists[1]["23"] == ["", checklists.AUTHORS]


def test_new_words_rerun_only_the_report(paper, tmp_path):
    folder = shutil.copytree(paper.folder.parents[2], tmp_path / "copy", symlinks=True)
    config = yaml.safe_load((folder / "config.yaml").read_text())
    config["studies"][0]["report"] |= {"classes": ["benign", "malignant"], "characteristics": ["sex"]}
    write_config(folder, config["cohorts"], *config["studies"])
    assert planned(folder, "--snakefile", ROOT / "Snakefile") == {"report_study": 1}


def test_outlines_that_a_model_drew_are_declared(finished, monkeypatch):
    monkeypatch.chdir(finished)
    results = read_results("best")
    drawn = {"outlines": {"drawn": 118, "failed": 2}}
    for extra, declared in (({}, False), (drawn, True)):
        document = build_document(replace(results, summaries={"discs": results.cohort | extra}))
        methods, found = text_of(document.methods), text_of(document.results)
        sentence = "in the same way for all classes: it outlined 118 nodules, and 2 got no outline."
        assert [sentence in methods, sentence in found, "3D U-Net" in methods] == [declared] * 3
        assert ("Each nodule came with" in methods) != declared


def test_a_network_is_explained_on_right_and_wrong_test_cases(finished):
    study = StudyFiles(finished / "results/studies/best")
    cases = study.read("saliency")
    tested = study.predictions.query("model == @cases.network[0]")
    assert len(cases.merge(tested, on=["nodule_id", "label", "predicted", "score"])) == len(cases)
    assert set(cases["label"] == cases["predicted"]) == set(tested["label"] == tested["predicted"])
    assert "Raises the score" in svg_text(study, "saliency")


def test_the_spread_of_an_importance_is_that_of_all_its_shuffles():
    lost = np.random.default_rng(0).normal(size=(4, 3))
    folds = {"features": "x", "fold": list("abcd"), "shuffles": 3, "auc_lost": lost.mean(1), "sd": lost.std(1, ddof=1)}
    found = mean_losses(pd.DataFrame(folds), str).loc["x", ["auc_lost", "sd"]]
    assert found.tolist() == pytest.approx([lost.mean(), lost.std(ddof=1)])


@pytest.mark.parametrize(
    ("settings", "shape"),
    [
        ({"architecture": "three_block", "maps": 4, "hidden": 8, "crop": {"size_px": 24}}, (1, 24, 24)),
        ({"architecture": "compact_3d", "maps": 2, "input_px": 16}, (1, 48, 48, 48)),
    ],
)
def test_attributions_add_up_to_the_change_in_the_score(settings, shape):
    torch.manual_seed(0)
    network, image = Network(architecture(settings), shape, 2), torch.zeros(1, *shape)
    image[..., 12:22, 12:22] = 5
    pixels, maps = attribution(network, image)
    ends = network.raw_scores(network(torch.tensor(np.vstack([0 * pixels, pixels])))[1].detach())[:, 0]
    assert maps.sum() == pytest.approx(ends[1] - ends[0], rel=0.1)
    assert not maps[pixels == 0].any()
