"""Loads the function or class that a method names, and says where a user's code failed."""

import importlib
import importlib.util
import inspect
import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from nodulelab.guards.errors import InputError, suggestion
from nodulelab.methods.packages import activate

REFERENCE = re.compile(r"(?P<file>.+\.py):(?P<in_file>\w+)|(?P<module>\w+(\.\w+)*)[:.](?P<in_module>\w+)")
# Where users' files are looked for: the study's folder, or the code that a trusted model brings along.
_home = Path()


def is_reference(text: str) -> bool:
    return bool(REFERENCE.fullmatch(text)) and not text.endswith(".py")


def parts(reference: str) -> tuple[str, str]:
    """The file or module, and the name within it."""
    found = REFERENCE.fullmatch(reference.replace("\\", "/"))
    assert found, reference
    return found["file"] or found["module"], found["in_file"] or found["in_module"]


@contextmanager
def loading_from(folder: Path) -> Iterator[None]:
    global _home
    before, _home = _home, folder
    try:
        yield
    finally:
        _home = before


def _import_file(path: Path) -> ModuleType:
    # A name of its own, so that a file called models.py or train.py hides no other module.
    name = "nodulelab_user_" + re.sub(r"\W", "_", path.stem)
    known = sys.modules.get(name)
    if known is not None and known.__file__ == str(path):
        return known
    specification = importlib.util.spec_from_file_location(name, path)
    assert specification is not None
    sys.modules[name] = module = importlib.util.module_from_spec(specification)
    try:
        # Not through the loader, whose cached bytecode misses an edit of equal length within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module


def load(reference: str, packages: Sequence[str] = ()) -> Any:
    place, name = parts(reference)
    if place.startswith("nodulelab."):
        return getattr(importlib.import_module(place), name)
    activate(packages)
    file = (_home / place).absolute() if place.endswith(".py") else None
    if file and not file.is_file():
        raise InputError(f"{reference}: {file} does not exist.")
    if (folder := str(file.parent if file else _home.absolute())) not in sys.path:
        sys.path.append(folder)
    with blamed_on(reference):
        module = _import_file(file) if file else importlib.import_module(place)
    if not hasattr(module, name):
        offered = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise InputError(f"{reference}: {place} has no '{name}'. {suggestion(name, offered)}")
    return getattr(module, name)


def _short(file: str) -> str:
    home = _home.absolute()
    return str(Path(file).relative_to(home)) if Path(file).is_relative_to(home) else file


def whereabouts(reference: str) -> str:
    """Such as `mine.py line 12`: where the named function or class begins."""
    try:
        found = inspect.unwrap(load(reference))
        return f"{_short(inspect.getsourcefile(found) or '')} line {inspect.getsourcelines(found)[1]}"
    except OSError, TypeError:
        return parts(reference)[0]


def _failed_line(error: Exception, reference: str) -> str | None:
    """The innermost line of the user's own files that the error passed through."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{_short(error.filename)} line {error.lineno}"
    place = parts(reference)[0]
    folder = (_home / place).absolute().parent if place.endswith(".py") else _home.absolute()
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        ours = {"site-packages", "workflow_scripts", ".snakemake"} & set(path.parts)
        if path.is_relative_to(folder) and not ours and not path.is_relative_to(sys.base_prefix):
            return f"{_short(frame.filename)} line {frame.lineno}"
    return None


@contextmanager
def blamed_on(reference: str, loaded: bool = False, when: bool = True) -> Iterator[None]:
    """Turns whatever a user's code raises into a message with its file and line."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if not when:
            raise
        line = _failed_line(error, reference) or (whereabouts(reference) if loaded else None)
        advice = " Name what pip should install under 'packages'." if isinstance(error, ModuleNotFoundError) else ""
        raise InputError(
            f"{reference} failed{f' at {line}' if line else ''}: {type(error).__name__}: {error}.{advice}"
        ) from error
