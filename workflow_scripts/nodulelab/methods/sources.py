"""The source files that a script or method really uses, so that editing one reruns what used it."""

import ast
import hashlib
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from nodulelab.methods import code
from nodulelab.runtime.locations import LIBRARY

# These shape messages and logs, never results.
IGNORED = {LIBRARY / "runtime/job.py", LIBRARY / "runtime/locks.py", LIBRARY / "guards/errors.py"}


def _module_files(root: Path, dotted: Iterable[str]) -> Iterator[Path]:
    """What importing a dotted name runs below `root`: each package on the way, then the module."""
    for part in dotted:
        root /= part
        yield from (file for file in (root / "__init__.py", root.with_suffix(".py")) if file.is_file())


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """At any depth. Expressions hold no import, and are most of a tree."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield child
            yield from _statements(child)


@cache
def _imported_names(content: bytes) -> list[tuple[int, list[str]]]:
    """Each import's number of leading dots, and its dotted name. Those inside functions count too."""
    try:
        tree = ast.parse(content)
    except SyntaxError, ValueError:
        return []  # Importing it will name the line.
    found = []
    for node in _statements(tree):
        if isinstance(node, ast.Import):
            found += [(0, alias.name.split(".")) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = node.module.split(".") if node.module else []
            found += [(node.level, [*package, alias.name]) for alias in node.names]
    return found


def _direct_imports(file: Path, root: Path) -> list[Path]:
    return [
        module
        for dots, dotted in _imported_names(file.read_bytes())
        # An installed library lies beside other packages, which are not followed.
        if dots or (dotted[0] == "nodulelab") == (root == LIBRARY.parent)
        for module in _module_files(file.parents[dots - 1] if dots else root, dotted)
    ]


# A user's files may be edited between two calls from a notebook.
_library_imports = cache(_direct_imports)


def imported_by(files: Iterable[Path], root: Path) -> set[Path]:
    """These files and all below `root` that they import, directly or not."""
    found, pending = set[Path](), list(files)
    while pending:
        file = pending.pop()
        if file not in found and file.is_file() and file not in IGNORED and file != LIBRARY / "__init__.py":
            found.add(file)
            pending += (_library_imports if root == LIBRARY.parent else _direct_imports)(file, root)
    return found


def root_of(reference: str) -> Path:
    """The folder in which a reference's own imports are looked for."""
    place = code.parts(reference)[0]
    if place.endswith(".py"):
        return Path(place).absolute().parent
    return LIBRARY.parent if place.startswith("nodulelab.") else Path.cwd()


def files_of(reference: str) -> set[Path]:
    """Its file in the library or the study's folder, with those that it imports. An installed package has none."""
    place, root = code.parts(reference)[0], root_of(reference)
    return imported_by(
        [Path(place).absolute()] if place.endswith(".py") else _module_files(root, place.split(".")), root
    )


@cache
def digest(script: Path, references: tuple[str, ...] = (), data: tuple[str, ...] = ()) -> str:
    """Of the content alone, so that it survives a move. `data` are patterns of further library files."""
    files = imported_by([script], LIBRARY.parent).union(*map(files_of, references))
    files |= {path for pattern in data for path in LIBRARY.glob(pattern)}
    contents = sorted(hashlib.sha256(file.read_bytes()).digest() for file in files)
    return hashlib.sha256(b"".join(contents)).hexdigest()[:16]
