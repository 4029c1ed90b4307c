"""Turns a config into complete, checked settings: presets filled in, defaults inherited."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from nodulelab.cohorts.names import column_name
from nodulelab.guards.errors import stop_on, suggestion
from nodulelab.planning.consistency import study_problems
from nodulelab.planning.schema import Schema, is_swept, load, properties, settle
from nodulelab.runtime.locations import WORKFLOW

Settings = dict[str, Any]
MOST_VARIANTS = 200


def preset_names() -> list[str]:
    return sorted(path.stem for path in (WORKFLOW / "presets").glob("*.yaml"))


def merged(base: Any, override: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(override, Mapping)):
        return override
    # Another kind of entry has other settings, so those of the old kind do not carry over.
    for key in ("architecture", "kind", "classifier"):
        if key in base and override.get(key, base[key]) != base[key]:
            base = {name: value for name, value in base.items() if name == "features"}
    return {**base, **{key: merged(base.get(key), value) for key, value in override.items()}}


def _with_preset(study: Mapping[str, Any], where: str, problems: list[str]) -> Settings:
    if "preset" not in study:
        return dict(study)
    name = str(study["preset"]).lower()
    if name not in preset_names():
        problems.append(f"{where}: there is no preset '{name}'. {suggestion(name, preset_names())}")
        return dict(study)
    return merged(_with_preset(load("presets", name), where, problems), study)


def _inheriting(given: Settings, settled: Settings, schema: Schema) -> Settings:
    """Give each feature set and network the study's crop, window, region and training, unless it has its own."""
    given = dict(given)
    for section in ("features", "networks"):
        entries = {}
        for name, entry in given.get(section, {}).items():
            if entry is not None:
                known = properties(schema["properties"][section]["additionalProperties"], entry)
                shared = {
                    key: settled[key]
                    for key, rule in known.items()
                    if rule.get("inherited") and settled[key] in rule.get("enum", [settled[key]])
                }
                entries[name] = merged(shared | (settled["training"] if section == "networks" else {}), entry)
        given[section] = entries
    return given


def _variants(name: str, network: Settings, schema: Schema) -> Iterator[tuple[str, Settings]]:
    known = properties(schema, network)
    swept = {key: list(dict.fromkeys(value)) for key, value in network.items() if is_swept(value, known[key])}
    for values in product(*swept.values()):
        chosen = dict(zip(swept, values, strict=True))
        suffix = "".join(
            f"-{key}_{value}".lower().replace(" ", "") for key, value in chosen.items() if len(swept[key]) > 1
        )
        variant = network | chosen
        yield (
            name + suffix,
            variant | {"channels": variant["channels"].lower().replace(" ", "").replace("gray", "grey")},
        )


def _study(given: Mapping[str, Any], number: int, cohorts: Mapping[str, Any], problems: list[str]) -> Settings:
    where, schema, before = f"study {given.get('name', number)}", load("schemas", "study.schema"), len(problems)
    full = _with_preset(given, where, problems)
    study = settle(full, schema, where, problems)
    if len(problems) > before:
        return study
    study = settle(_inheriting(full, study, schema), schema, where, problems)
    del study["training"]
    dropped = {
        name for section in ("networks", "models") for name, entry in full.get(section, {}).items() if entry is None
    }
    for names in (study["tsne"], *study["stacks"].values()):
        names[:] = [name for name in names if name not in dropped]
    for name, network in study["networks"].items():
        variants = _variants(name, network, schema["properties"]["networks"]["additionalProperties"])
        study["networks"][name] = dict(variant for _, variant in zip(range(MOST_VARIANTS + 1), variants, strict=False))
        if len(study["networks"][name]) > MOST_VARIANTS:
            problems.append(f"{where}.networks.{name}: a sweep may have {MOST_VARIANTS} combinations.")
    for features in study["features"].values():
        if "columns" in features:
            features["columns"] = [column_name(column) for column in features["columns"]]
    problems += [f"{where}: {problem}" for problem in study_problems(study, list(cohorts))]
    study["features"]["size"] = {"kind": "size"}
    study["models"]["size"] = {"classifier": "logistic", "features": ["size"], "C": 100}
    return study


def resolve(config: Mapping[str, Any]) -> tuple[dict[str, Settings], dict[str, Settings]]:
    """The cohorts and the studies, by name. A study's `networks` map each name to its variants."""
    problems: list[str] = []
    top = settle(config, load("schemas", "config.schema"), "config", problems)
    cohorts = top.get("cohorts") if isinstance(top.get("cohorts"), dict) else {}
    listed = top.get("studies") if isinstance(top.get("studies"), list) else []
    studies = [
        _study(given, number, cohorts, problems) for number, given in enumerate(listed, 1) if isinstance(given, Mapping)
    ]
    stop_on(problems)

    for name, cohort in cohorts.items():
        if ("path" in cohort) == ("simulate" in cohort):
            problems.append(
                f"config.cohorts.{name}: give a 'path'"
                + (", or 'simulate', but not both." if "path" in cohort else ".")
            )
        cohort.setdefault("shards", 8 if cohort["format"] in ("lidc", "luna16") and "path" in cohort else 1)
    names = [study["name"].casefold() for study in studies]
    problems += [
        f"config.studies: the name '{name}' is used twice." for name in sorted(set(names)) if names.count(name) > 1
    ]
    stop_on(problems)
    return cohorts, {study["name"]: study for study in studies}
