import json
import re

import jsonschema
import pyarrow.parquet
import pytest
import yaml

from builders import ROOT, blocks, commands, execute, snakemake, write_examples
from nodulelab.launcher.cli import parser
from nodulelab.launcher.stages import STAGES
from nodulelab.planning.config import resolve
from nodulelab.planning.presets import preset_names
from nodulelab.planning.reference import reference
from nodulelab.planning.schema import config_schema

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def configs():
    """An indented block, or an addition in the recipes' table, goes at the end of a study."""
    start = blocks("docs/first-hour.md", "yaml")[0]
    additions = re.findall(r"\| `(\w+: .+)` \|", (ROOT / "docs/recipes.md").read_text())
    yield from (f"{start}    {addition}" for addition in additions)
    for page in PAGES:
        study = start.replace("radiomics", "best") if page.name == "ready-made.md" else start
        for block in blocks(page, "yaml"):
            if not block.startswith("# ours"):
                yield study + block if block.startswith(" ") else block


def anchors(page):
    headings = re.findall(r"^#+ (.+)", re.sub(r"(?s)```.*?```", "", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_settings_page_is_current():
    assert (ROOT / "docs/settings.md").read_text() == reference() + "\n"
    assert json.loads((ROOT / "schemas/config.schema.json").read_text()) == config_schema()


@pytest.mark.parametrize("text", [*configs(), *(path.read_text() for path in ROOT.glob("benchmarks/*.yaml"))], ids=len)
def test_every_config_in_the_docs_is_valid(text, tmp_path, monkeypatch):
    write_examples("docs/new-network.md", tmp_path)
    monkeypatch.chdir(write_examples("docs/extending.md", tmp_path))
    config = yaml.safe_load(text)
    jsonschema.validate(config, config_schema())
    assert list(resolve(config)[1]) == [study["name"] for study in config["studies"]]


def test_the_python_examples_run(finished, monkeypatch, capsys):
    monkeypatch.chdir(finished)
    for block in blocks("docs/outputs.md", "python"):
        exec(block.replace("studies/texture_svm", "studies/a"), {})
    assert "svm_rbf" in capsys.readouterr().out


def test_links_lead_somewhere_and_every_preset_is_described():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
    methods = (ROOT / "docs/methods.md").read_text()
    assert [name for name in preset_names() if f"`{name}`" not in methods] == []


def test_links_to_sections_find_their_heading():
    lost = [
        f"{page.name}: {target}#{anchor}"
        for page in PAGES
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", page.read_text())
        if anchor not in anchors(page.parent / (target or page.name))
    ]
    assert lost == []


@pytest.mark.parametrize("page", ["first-hour", "new-network"])
def test_the_commands_of_both_starts_are_accepted(page):
    for program, command, *rest in commands(f"docs/{page}.md"):
        if program == "nodulelab" and command == "run":
            assert set(rest) <= set(STAGES)
        elif program == "nodulelab":
            assert parser().parse_args([command, *rest]).command == command


def test_commands_that_need_a_cluster_or_a_host_are_at_least_accepted(finished):
    """test_install.py runs the other pages' commands in full."""
    found = [words for page in ("docs/clusters.md", "docs/public-data.md") for words in commands(page)]
    found = [words for words in found if words[0] == "nodulelab"]
    assert len(found) >= 5
    for words in found:
        if words[1] == "run":
            assert "mem_mb=" in execute(finished, *words, "--dry-run", "--forceall")
        else:
            assert parser().parse_args(words[1:]).command == words[1]


def test_the_rule_graph_is_current(finished):
    graph = snakemake(finished, "--rulegraph")
    names = dict(re.findall(r'(\d+)\[label = "(\w+)"', graph))
    edges = {(names[a], names[b]) for a, b in re.findall(r"(\d+) -> (\d+)", graph) if names[b] != "all"}
    drawn = set(re.findall(r"(\w+) --> (\w+)", blocks("docs/architecture.md", "mermaid")[0]))
    reached = set(drawn)
    for _ in names:
        reached |= {(a, d) for a, b in reached for c, d in drawn if b == c}
    # These two rules run only in some studies.
    assert {edge for edge in drawn if not {"list_folds", "repeats_shard"} & set(edge)} <= edges <= reached


def test_every_output_and_column_is_described(finished):
    known = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", (ROOT / "docs/outputs.md").read_text()))))
    unknown = set()
    for path in (finished / "results").glob("[cs][ot]*/**/*.parquet"):
        if not {"features", "embeddings", "repeats", "features.parquet"} & set(path.parts):
            unknown |= {path.stem, *pyarrow.parquet.read_schema(path).names} - known
    unknown |= {path.stem for path in finished.glob("results/[cs][ot]*/*/[!.]*.*")} - known
    assert {name for name in unknown if not re.match(r"(raw|score|target)_|__index", name)} == {"age", "smoking"}
