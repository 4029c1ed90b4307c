import json
import sys

import numpy as np
import pytest

from builders import feature_sheet, launch, write_config
from nodulelab.classifiers.settings import classifier
from nodulelab.guards.errors import InputError
from nodulelab.methods import packages
from nodulelab.models import trials

MINE = """import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin


def matrix(image, mask, spacing_mm):
    return image


def broken(image, mask, spacing_mm):
    return {"x": 1 / 0}


class Three(ClassifierMixin, BaseEstimator):
    def fit(self, features, labels):
        return self

    def predict_proba(self, features):
        return np.ones((len(features), 3))
"""


@pytest.mark.parametrize(
    ("text", "method", "message"),
    [
        (MINE, {"kind": "mine.py:matrix"}, r"mine.py line 5.*one number per feature.*shape \(50, 50\)"),
        (MINE, {"kind": "mine.py:broken"}, "failed at mine.py line 10: ZeroDivisionError"),
        (MINE, {"kind": "mine.py:matrix", "levels": 3}, "mine.py line 5: TypeError.*'levels'"),
        (MINE, {"kind": "mine.py:matrx"}, "has no 'matrx'. Did you mean 'matrix'"),
        (MINE, {"classifier": "mine.py:Three", "features": ["x"]}, r"mine.py line 13.*shape \(7, 3\)"),
        ("x = 1\ndef f(:\n", {"kind": "mine.py:f"}, "mine.py line 2: SyntaxError"),
        ("\nimport not_installed\n", {"architecture": "mine.py:f"}, "mine.py line 2: .*not_installed.*'packages'"),
        ("", {"classifier": "sklearn.svm.SVC", "features": ["x"], "gama": 1}, "sklearn.svm.SVC failed.*'gama'"),
        ("", {"classifier": "sklearn.svm.SVX", "features": ["x"]}, "sklearn.svm has no 'SVX'"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_line(tmp_path, monkeypatch, text, method, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(text)
    with pytest.raises(InputError, match=message):
        trials.main(json.dumps([method]))


def test_it_stops_the_run_before_any_job(tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    feature_sheet().to_csv(tmp_path / "t.csv", index=False)
    study = {
        "name": "s",
        "cohort": "c",
        "preset": "tabular",
        "models": {"m": {"classifier": "mine.py:Three", "features": "table"}},
    }
    write_config(tmp_path, {"c": {"format": "features", "path": "t.csv"}}, study)
    output = launch(tmp_path, "run", succeeds=False)
    assert "mine.py line 13" in output
    assert "Traceback" not in output
    assert not (tmp_path / "results/cohorts").exists()


def test_an_estimators_settings_keep_their_types_and_lists_are_searched():
    given = {"hidden_layer_sizes": [[8, 4]], "alpha": ["1e-3", 1.0], "max_iter": 5, "random_state": 7}
    settings = classifier({"classifier": "sklearn.neural_network.MLPClassifier", "features": ["x"]} | given)
    built = [classifier(settings.dump()).build(each, 0, 10) for each in classifier(settings.dump()).grid()]
    assert [(each.alpha, each.hidden_layer_sizes, each.random_state) for each in built] == [
        (0.001, [8, 4], 7),
        (1, [8, 4], 7),
    ]
    assert isinstance(built[1].alpha, float)


def test_further_packages_are_installed_above_the_environment(tmp_path, monkeypatch):
    source = tmp_path / "source"
    source.mkdir()
    (source / "pyproject.toml").write_text('[project]\nname = "made_up"\nversion = "1"\ndependencies = ["numpy"]\n')
    (source / "made_up.py").write_text("import numpy\nVERSION = numpy.__version__\n")
    monkeypatch.setattr(packages, "CACHE", tmp_path / "cache")
    monkeypatch.setattr(sys, "path", sys.path.copy())
    packages.activate([str(source)])
    assert np.__version__ == __import__("made_up").VERSION
    assert not list((tmp_path / "cache").rglob("site-packages/numpy"))
    with pytest.raises(InputError, match="could not be installed"):
        packages.activate([str(tmp_path / "absent")])
