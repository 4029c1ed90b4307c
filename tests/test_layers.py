import re

from builders import ROOT

LIBRARY = ROOT / "workflow_scripts/nodulelab"
# A package may import those before it.
IN_JOBS = [
    *("guards", "storage", "runtime"),
    *("simulation", "imaging", "cohorts", "sampling", "features"),
    *("networks", "classifiers", "evaluation", "reporting", "models"),
]
BESIDE_SNAKEMAKE = ["guards", "storage", "runtime", "cohorts", "planning", "launcher"]


def imported(paths, pattern):
    return {name for path in paths for name in re.findall(rf"^\s*(?:from|import) {pattern}", path.read_text(), re.M)}


def test_imports_follow_the_data():
    packages = {path.parent.name for path in LIBRARY.glob("*/__init__.py")}
    assert packages == {*IN_JOBS, *BESIDE_SNAKEMAKE}
    assert not imported(LIBRARY.glob("*.py"), r"nodulelab\.(\w+)") & packages
    for order in (IN_JOBS, BESIDE_SNAKEMAKE):
        for place, name in enumerate(order):
            used = imported((LIBRARY / name).glob("*.py"), r"nodulelab\.(\w+)") & packages
            assert used <= set(order[: place + 1]), name


def test_the_library_imports_neither_snakemake_nor_pickle():
    assert not imported(LIBRARY.rglob("*.py"), r"(\w+)") & {"snakemake", "pickle"}
