import ast
import re
import subprocess
import sys

from builders import ROOT
from nodulelab.classifiers.settings import CLASSIFIERS
from nodulelab.features.settings import FEATURE_SETS
from nodulelab.methods import sources
from nodulelab.networks.settings import ARCHITECTURES

LIBRARY = ROOT / "workflow_scripts/nodulelab"
# A package may import those before it, and any package's settings.
ORDER = [
    *("guards", "storage", "runtime", "methods", "simulation", "imaging", "cohorts", "sampling", "features"),
    *("steps", "networks", "classifiers", "planning", "evaluation", "reporting", "drafting"),
    *("builtin", "outlining", "models", "launcher"),
]


def imported(paths, pattern):
    return {name for path in paths for name in re.findall(rf"^\s*(?:from|import) {pattern}", path.read_text(), re.M)}


def test_imports_follow_the_data():
    assert {path.parent.name for path in LIBRARY.glob("*/__init__.py")} == set(ORDER)
    assert [path.name for path in LIBRARY.glob("*.py")] == ["__init__.py"]
    for place, name in enumerate(ORDER):
        used = imported((LIBRARY / name).glob("*.py"), r"nodulelab\.(\w+)\b(?!\.(?:\w*settings|folds)\b)")
        assert used <= set(ORDER[: place + 1]), name


def test_the_library_imports_neither_snakemake_nor_pickle_nor_private_modules():
    assert not imported(LIBRARY.rglob("*.py"), r"(\w+)") & {"snakemake", "pickle"}
    # trees.py halves the search of the preset radiomics, and migration.py rebuilds stored trees. Tests pin both.
    others = [path for path in LIBRARY.rglob("*.py") if path.name not in ("trees.py", "migration.py")]
    assert not imported(others, r"([\w.]+\._\w+)")


def test_planning_a_run_loads_no_numerical_library():
    check = "import sys, nodulelab.launcher.cli, nodulelab.planning.upkeep; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], cwd=LIBRARY.parent, check=True)


def test_no_module_tests_for_a_method_by_its_name():
    names = {method.model_fields[method.named_by].default for method in (*ARCHITECTURES, *CLASSIFIERS, *FEATURE_SETS)}
    # These are also ordinary words of the code.
    names -= {"size", "columns", "acquisition", "glcm", "glrlm"}
    for path in LIBRARY.parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Compare):
                assert not {each.value for each in ast.walk(node) if isinstance(each, ast.Constant)} & names, path


def test_a_methods_sources_are_what_it_imports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "blocks").mkdir()
    files = {
        "mine.py": '"""import unused"""\nimport numpy\n\ndef net():\n    from blocks import (\n        wide,\n    )\n',
        "blocks/__init__.py": "",
        "blocks/wide.py": "from .narrow import x",
        "blocks/narrow.py": "x = 1",
        "unused.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert sources.files_of("mine.py:net") == {tmp_path / name for name in files if name != "unused.py"}
    assert sources.files_of("sklearn.svm.SVC") == set()
    table = sources.files_of("nodulelab.cohorts.table:read")
    assert LIBRARY / "imaging/structure_sets.py" in table
    assert LIBRARY / "cohorts/lidc.py" not in table
