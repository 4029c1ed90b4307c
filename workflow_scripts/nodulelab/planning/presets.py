"""Lays a study over its preset, and that over the preset's own. What is written later wins, at any level."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from nodulelab.guards.errors import InputError, suggestion
from nodulelab.methods.yaml_files import check_config_file
from nodulelab.runtime.locations import WORKFLOW

Written = dict[str, Any]
SECTIONS = ("features", "networks", "models", "stacks", "scores")
# A share or a number of folds would be ignored under the other scheme.
SCHEME_OF = {"folds": "kfold", "test": "holdout", "cutoff": "by_date"}


def preset_names() -> list[str]:
    return sorted(path.stem for path in (WORKFLOW / "presets").glob("*.yaml"))


def _load(name: str) -> Written:
    if name.lower().endswith((".yaml", ".yml")):
        path = Path(name.replace("\\", "/")).expanduser()
        check_config_file(path)
    elif name.lower() in preset_names():
        path = WORKFLOW / "presets" / f"{name.lower()}.yaml"
    else:
        raise InputError(f"there is no preset '{name}'. {suggestion(name, preset_names())} Yours must end in .yaml.")
    content = yaml.safe_load(path.read_text(encoding="utf-8"))
    if not isinstance(content, dict):
        raise InputError(f"{path} should hold the keys of a study, such as 'models'.")
    return content


def merged(base: Any, override: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(override, Mapping)):
        return override
    # Another kind of entry has other settings, so those of the old kind do not carry over.
    for key in ("architecture", "kind", "classifier"):
        if key in base and override.get(key, base[key]) != base[key]:
            base = {name: value for name, value in base.items() if name in ("features", "steps")}
    return {**base, **{key: merged(base.get(key), value) for key, value in override.items()}}


def _without(entry: Any, later: Any) -> Any:
    """An entry of the preset, less the keys that a later layer sets for the whole study."""
    if not (isinstance(entry, Mapping) and isinstance(later, Mapping)):
        return entry
    return {
        key: _without(value, later.get(key))
        for key, value in entry.items()
        if key not in later or (isinstance(value, Mapping) and isinstance(later[key], Mapping))
    }


def _laid_over(base: Written, layer: Written) -> Written:
    shared = {key: layer[key] for key in ("crop", "window_hu", "region") if key in layer}
    for section in ("features", "networks"):
        if isinstance(base.get(section), Mapping):
            entries = {name: _without(entry, shared) for name, entry in base[section].items()}
            if section == "networks":
                entries = {name: _without(entry, layer.get("training")) for name, entry in entries.items()}
            base = base | {section: entries}
    if isinstance(split := layer.get("split"), Mapping) and len(implied := SCHEME_OF.keys() & split.keys()) == 1:
        layer = layer | {"split": {"scheme": SCHEME_OF[implied.pop()], **split}}
    if isinstance(layer.get("split"), Mapping) and "column" in layer["split"]:
        # The repeats of a drawn split would be copies of one that a column decides.
        base = base | {"split": _without(base.get("split", {}), {"repeats": 1})}
    study = merged(base, layer)
    # What named an entry that this layer removes goes with it.
    for section in ("networks", "models", "stacks"):
        for name in [name for name, entry in _mapping(layer.get(section)).items() if entry is None]:
            if study.get("primary") == name and "primary" not in layer:
                study["primary"] = None
            study["tsne"] = _unlisted(study.get("tsne", []), name)
            study["stacks"] = {key: _unlisted(each, name) for key, each in _mapping(study.get("stacks")).items()}
    return study


def _mapping(value: Any) -> Mapping[Any, Any]:
    return value if isinstance(value, Mapping) else {}


def _unlisted(names: Any, name: str) -> Any:
    return [each for each in names if each != name] if isinstance(names, list) else names


def with_preset(study: Mapping[str, Any], chain: tuple[str, ...] = ()) -> Written:
    """`null` marks an entry that is removed."""
    if study.get("preset") is None:
        return _laid_over({}, dict(study))
    name = str(study["preset"]).strip()
    if name in chain:
        raise InputError(f"the preset {name} builds on itself.")
    return _laid_over(with_preset(_load(name), (*chain, name)), dict(study))
