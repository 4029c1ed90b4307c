import re

import pytest
import yaml

from builders import ROOT
from nodulelab.planning.reference import reference
from nodulelab.planning.settings import preset_names, resolve

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [block for page in PAGES for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


def test_the_settings_page_is_current():
    assert (ROOT / "docs/settings.md").read_text() == reference() + "\n"


@pytest.mark.parametrize(
    "text", [*blocks("yaml"), *(path.read_text() for path in ROOT.glob("benchmarks/*.yaml"))], ids=len
)
def test_every_config_in_the_docs_is_valid(text):
    config = yaml.safe_load(text)
    assert list(resolve(config)[1]) == [study["name"] for study in config["studies"]]


def test_the_python_example_runs(finished, monkeypatch, capsys):
    monkeypatch.chdir(finished)
    for block in blocks("python"):
        exec(block.replace("studies/texture_svm", "studies/a"), {})
    assert "svm_rbf" in capsys.readouterr().out


def test_links_lead_somewhere_and_every_preset_is_described():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
    methods = (ROOT / "docs/methods.md").read_text()
    assert [name for name in preset_names() if f"`{name}`" not in methods] == []
