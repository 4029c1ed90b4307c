import json

import pytest
import yaml

from builders import ROOT, launch
from nodulelab.cohorts.settings import cohort_format
from nodulelab.guards.errors import InputError
from nodulelab.methods.yaml_files import check_config_file
from nodulelab.planning.plan import Plan
from nodulelab.planning.presets import preset_names
from nodulelab.planning.study import Study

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
        ({"split": {"folds": "five"}}, "split.folds: 'five' should be a valid integer"),
        ({"split": None}, "split: None should be keys with values"),
        ({"split": {"test": 0.9}}, "next to nothing for training"),
        ({"training": {"learning_rate": []}}, r"learning_rate: \[\] should be a valid number"),
        ({"networks": {"cnn": {"kernel": [3, 15]}}}, "single_branch needs a crop of 60 pixels or more, not 56"),
        ({"networks": {"cnn": {"channels": "grey+hogg"}}}, "unknown channel 'hogg'. Did you mean 'hog'"),
        ({"models": {"m": {"classifier": "knn", "features": ["glcm"]}}}, "no feature set or network 'glcm'"),
        ({"cohorts": 5}, "config.cohorts: 5 should be keys with values"),
        (
            {"split": {"column": "day", "cutoff": "03/04/2021"}},
            "cutoff: '03/04/2021' should be written with the year first",
        ),
        ({"seed": True}, "seed: 'True' should be a valid integer"),
        ({"primary": "multichanel"}, "primary: there is no model 'multichanel'. Did you mean 'multichannel'"),
        ({"reference": "clinical"}, "reference: there is no model or score 'clinical'"),
        ({"networks": {"n": {"architecture": "compac"}}}, "no architecture 'compac'. Did you mean 'compact'"),
        ({"networks": {"n": {"architecture": "absent.py:net"}}}, "absent.py does not exist"),
        ({"networks": {"cnn": {"crop": {"view": "volume", "spacing_mm": 1}}}}, "takes the view axial or orthogonal"),
        ({"split": {"scheme": "by_column"}}, "need a 'column'"),
        ({"split": {"scheme": "by_date", "column": "day"}}, "needs a 'cutoff'"),
        ({"cohorts": {"c": {"format": "features", "path": "."}}}, "has no images, which cnn needs"),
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
    assert {name: each.learning_rate for name, each in variants.items()} == {"cnn": 0.1, "multichannel": 0.001}
    assert variants["cnn"].crop.dump() == {"size_px": 56, "spacing_mm": 0.5, "view": "axial"}
    assert variants["cnn"].region == "half"


def test_what_the_user_writes_beats_the_preset_at_any_level():
    best = study("best", training={"epochs": 2}, networks={"compact": {"learning_rate": 0.1}}, crop={"spacing_mm": 2})
    assert {name: (each.epochs, each.learning_rate) for name, each in best.variants.items()} == {
        "pretrained": (2, 0.002),
        "compact": (2, 0.1),
    }
    assert best.features["rim"].crop.name == "volume-64px-2mm"
    assert study("best", training={"epochs": 2}, networks={"compact": {"epochs": 7}}).variants["compact"].epochs == 7
    assert study("multichannel_cnn_comparisons", region="half").variants["multicrop"].region == "half"
    assert len(study("multichannel_cnn", split={"folds": 4, "repeats": 1}).split.known_folds) == 4


def test_the_papers_keep_their_protocol_and_other_studies_nest():
    assert not any(map(study("texture_svm").is_nested, ["svm_texture", "svm_rbf", "size"]))
    assert (study("texture_svm").split.repeats, study("radiomics").split.repeats, study("best").split.repeats) == (
        1,
        None,
        1,
    )
    mixed = study("best", models={"joined": {"classifier": "logistic", "features": ["compact", "nodule"]}})
    assert [mixed.is_nested(name) for name in ("radiomics", "joined", "best")] == [True, False, False]
    assert study("radiomics", models={"ensemble": None}).primary is None


def test_a_users_preset_builds_on_ours_and_yields_to_the_study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ours.yaml").write_text("preset: best\ntraining: {epochs: 5}\nseed: 3\n")
    ours = study("ours.yaml", seed=4)
    assert ([each.epochs for each in ours.variants.values()], ours.seed) == ([5, 5], 4)
    (tmp_path / "ours.yaml").write_text("preset: ours.yaml")
    with pytest.raises(InputError, match="builds on itself"):
        study("ours.yaml")


@pytest.mark.parametrize("preset", preset_names())
def test_settings_survive_the_way_to_a_job(preset):
    original = study(preset)
    assert Study.model_validate(json.loads(json.dumps(original.dump()))) == original


@pytest.mark.parametrize(("rows", "shards"), [(30, 1), (150, 2), (2000, 5), (50_000, 23)])
def test_shards_follow_the_cohorts_size(tmp_path, rows, shards):
    (tmp_path / "t.csv").write_text("patient_id,image\n" + "a,b\n" * rows)
    assert cohort_format({"format": "table", "path": str(tmp_path / "t.csv")}).shard_count() == shards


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
    assert Plan(yaml.safe_load("".join(lines))).studies["first"].needs.columns == ["age", "smoking"]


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
