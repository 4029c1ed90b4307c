import json

import pytest
import yaml

from builders import ROOT, launch
from nodulelab.guards.errors import InputError
from nodulelab.planning.config_file import check_config_file
from nodulelab.planning.plan import Plan
from nodulelab.planning.settings import preset_names

COHORTS = {"c": {"format": "lidc", "simulate": {}}}


def study(preset="multichannel_cnn", cohorts=COHORTS, **settings):
    return Plan({"cohorts": cohorts, "studies": [{"name": "s", "cohort": "c", "preset": preset} | settings]}).studies[
        "s"
    ]


@pytest.mark.parametrize("preset", preset_names())
def test_every_preset_is_valid(preset):
    assert len(study(preset).named_models) > 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"splitt": {}}, "study s: unknown key 'splitt'. Did you mean 'split'"),
        ({"training": {"epoch": 3}}, "study s.training: unknown key 'epoch'. Did you mean 'epochs'"),
        ({"features": {"r": {"kind": "radiomics", "binWidth": 5}}}, "features.r: unknown key 'binWidth'"),
        ({"networks": {"cnn": {"depth": 20}}}, "networks.cnn: unknown key 'depth'"),
        ({"preset": "texture"}, "no preset 'texture'. Did you mean 'texture_svm'"),
        ({"cohort": "d"}, "no cohort 'd'"),
        ({"name": "../up"}, "cannot be a name"),
        ({"split": {"folds": "five"}}, "split.folds: 'five' is not of type 'integer'"),
        ({"split": None}, "split: None is not of type 'object'"),
        ({"split": {"test": 0.9}}, "next to nothing for training"),
        ({"training": {"learning_rate": []}}, r"learning_rate: \[\] is not of type"),
        ({"networks": {"cnn": {"kernel": [3, 15]}}}, "kernel 15 needs a crop of 60 pixels or more, not 56"),
        ({"networks": {"cnn": {"channels": "grey+hogg"}}}, "unknown channel 'hogg'. Did you mean 'hog'"),
        ({"models": {"m": {"classifier": "knn", "features": ["glcm"]}}}, "no feature set or network 'glcm'"),
        ({"window_hu": [400, -1000]}, "from low to high"),
        ({"cohorts": {"c": {"format": "lidc", "path": "nowhere"}}}, "nowhere does not exist"),
        ({"cohorts": {"c": {"format": "table"}}}, "give a 'path'"),
    ],
)
def test_a_mistake_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        study(**settings)


def test_overrides_reach_every_network_unless_it_has_its_own():
    settings = yaml.safe_load(
        "{training: {learning_rate: 1e-3}, crop: {spacing_mm: '0,5'}, region: Half,"
        " networks: {multibranch: null, cnn: {learning_rate: 0.1}}}"
    )
    variants = study(**settings).variants
    assert {name: each["learning_rate"] for name, each in variants.items()} == {"cnn": 0.1, "multichannel": 0.001}
    assert variants["cnn"]["crop"] == {"size_px": 56, "spacing_mm": 0.5, "view": "axial"}
    assert variants["cnn"]["region"] == "half"


def test_sweeps_train_a_repeated_setting_once():
    sweeps = study("multichannel_cnn_sweeps")
    assert sweeps.network_models["kernel"] == ["kernel-kernel_3", "kernel-kernel_5", "kernel-kernel_7"]
    assert sweeps.trained_as("kernel-kernel_3") == sweeps.trained_as("maps-maps_96") == "hidden-hidden_1000"
    assert len({sweeps.trained_as(name) for name in sweeps.variants}) == 22


def test_the_template_is_valid_with_its_examples_switched_on(monkeypatch):
    folder = ROOT / "workflow_scripts/nodulelab/launcher/template"
    monkeypatch.chdir(folder)
    lines = [
        line.replace("# ", "", 1) if line.rstrip().endswith(("}", "s:")) else line
        for line in (folder / "config.yaml").open()
    ]
    assert Plan(yaml.safe_load("".join(lines))).studies["first"].needs["columns"] == ["age", "smoking"]


SAVED = """cohorts:
  c: {format: patches, path: data/discs}
studies:
  - name: s
    cohort: c
    preset: radiomics
    crop: {spacing_mm: 0.5}
"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\ufeff# Our study\n\n" + SAVED.replace("\n", "  \r\n\r\n").replace("/", "\\"), "volume-64px-0.5mm"),
        (
            SAVED.replace("{spacing_mm: 0.5}", "\n      spacing_mm: 0,5").replace("patches", "Patches"),
            "volume-64px-0.5mm",
        ),
        (SAVED.replace("0.5", "0,5"), "nodulelab: study s.crop: unknown key '5'. Is it the end of a number"),
        (SAVED.replace("  c:", "\tc:"), "config.yaml line 2 is not valid YAML"),
        (SAVED.replace("preset", "Preset"), "Did you mean 'preset'"),
        (SAVED + "studies: [{name: t, cohort: c, preset: best}]", "line 8: 'studies' already stands on line 3"),
        (SAVED.replace("0.5", "0.5, 'spacing_mm': 1"), "line 7: 'spacing_mm' already stands on line 7"),
        (SAVED.replace("- name", "- &s\n    name") + "  - {<<: *s, name: t}", "volume-64px-0.5mm"),
    ],
    ids=["Windows", "decimal comma", "comma in braces", "tabs", "capitals", "two lists", "two values", "anchor"],
)
def test_a_config_as_people_save_it(tmp_path, text, expected):
    (tmp_path / "data/discs").mkdir(parents=True)
    (tmp_path / "config.yaml").write_bytes(text.encode())
    output = launch(tmp_path, "run", "crop", "--dry-run", succeeds=expected.startswith("volume"))
    assert expected.removeprefix("nodulelab: ") in output
    assert "Traceback" not in output


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (SAVED.replace("    preset", "\tpreset").encode(), "line 6 .* spaces, not tabs"),
        (SAVED.replace("cohort: c", "cohort:\u00a0c").encode(), "from line 5.* non-breaking space"),
        (SAVED.replace("data/discs", r'"C:\data"').encode(), "line 2 .* single quotes"),
        (SAVED.replace("discs}", "discs").encode(), "from line 2"),
        (SAVED.replace("    preset", "     preset").encode(), "line 6 "),
        (SAVED.replace("discs", "\0").encode(), "unacceptable character"),
        (SAVED.replace("discs", "étude").encode("cp1252"), "not UTF-8"),
        (SAVED.encode("utf-16"), "not UTF-8"),
    ],
    ids=["tab", "pasted space", "backslash", "open brace", "indent", "NUL", "ANSI", "UTF-16"],
)
def test_bad_syntax_is_named(tmp_path, saved, message):
    (tmp_path / "mine.yaml").write_bytes(saved)
    with pytest.raises(InputError, match=message):
        check_config_file(tmp_path / "mine.yaml")


def test_a_named_config_is_checked_and_may_be_json(tmp_path):
    (tmp_path / "data/discs").mkdir(parents=True)
    (tmp_path / "mine.json").write_text(json.dumps(yaml.safe_load(SAVED), indent="\t"))
    assert "volume-64px-0.5mm" in launch(tmp_path, "run", "crop", "--dry-run", "--configfile", "mine.json")
    (tmp_path / "mine.yaml").write_text(SAVED.replace("  c:", "\tc:"))
    assert "mine.yaml line 2 " in launch(tmp_path, "run", "--configfile=mine.yaml", succeeds=False)
