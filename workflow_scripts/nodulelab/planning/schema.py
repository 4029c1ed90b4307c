"""Checks settings against a schema, fills in its defaults, and names each mistake's place."""

from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from functools import cache
from math import isfinite
from pathlib import Path
from typing import Any

import yaml
from jsonschema import Draft202012Validator

from nodulelab.guards.errors import suggestion
from nodulelab.runtime.locations import WORKFLOW

Schema = Mapping[str, Any]


@cache
def _parsed(path: Path) -> Any:
    return yaml.load(path.read_text(encoding="utf-8"), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def load(folder: str, name: str) -> Any:
    return deepcopy(_parsed(WORKFLOW / folder / f"{name}.yaml"))


def properties(schema: Schema, value: Mapping[str, Any]) -> dict[str, Schema]:
    """The keys that this object may have."""
    found = dict(schema["properties"])
    if variants := schema.get("variants"):
        found |= variants["options"].get(str(value.get(variants["by"])).lower(), {})
    return found


def is_swept(value: object, schema: Schema) -> bool:
    return isinstance(value, list) and schema.get("type") not in ("array", "object")


def _as_meant(value: Any, schema: Schema) -> Any:
    """YAML reads 1e-3 as text and the name 2024 as a number; people write LPS and 0,5."""
    kinds = schema.get("type", ())
    if isinstance(value, list) and "items" in schema:
        return [_as_meant(item, schema["items"]) for item in value]
    if kinds == "array" and isinstance(value, str):
        return [_as_meant(value, schema["items"])]
    if isinstance(value, str) and "enum" in schema:
        return next((option for option in schema["enum"] if str(option) == value.strip().lower()), value)
    if isinstance(value, str) and ("number" in kinds or "integer" in kinds):
        with suppress(ValueError):
            value = float(value.replace(",", ".") if value.startswith("0,") else value)
    if isinstance(value, float):
        return str(value) if not isfinite(value) else int(value) if value.is_integer() and abs(value) < 1e15 else value
    return str(value) if kinds == "string" and type(value) is int else value


def _settle_object(value: Mapping[Any, Any], schema: Schema, where: str, problems: list[str]) -> dict[str, Any]:
    known = properties(schema, value)
    settled = {}
    for key in value:
        if key not in known:
            comma = isinstance(key, int) and value[key] is None
            advice = "Is it the end of a number? Use a decimal point." if comma else suggestion(key, list(known))
            problems.append(f"{where}: unknown key '{key}'. {advice}")
    for key, rule in known.items():
        if key not in value and "default" not in rule:
            if key in schema.get("required", ()) or rule.get("minItems"):
                problems.append(f"{where}: '{key}' is missing.")
            continue
        given, place = value.get(key, deepcopy(rule.get("default"))), f"{where}.{key}"
        if schema.get("sweep") and is_swept(given, rule) and given:
            settled[key] = [settle(item, rule, place, problems) for item in given]
        else:
            settled[key] = settle(given, rule, place, problems)
    return settled


def settle(value: Any, schema: Schema, where: str, problems: list[str]) -> Any:
    """The value with its defaults. It is fit for use only if `problems` did not grow."""
    if isinstance(value, Mapping) and "properties" in schema:
        return _settle_object(value, schema, where, problems)
    if isinstance(value, Mapping) and "additionalProperties" in schema:
        # An entry set to null is removed, which is how a study drops part of its preset.
        return {
            settle(str(name), schema["propertyNames"], where, problems): settle(
                entry, schema["additionalProperties"], f"{where}.{name}", problems
            )
            for name, entry in value.items()
            if entry is not None
        }
    value = _as_meant(value, schema)
    for error in Draft202012Validator(schema).iter_errors(value):
        message = error.message
        if error.validator == "pattern":
            message = f"'{value}' cannot be a name: use letters, digits and underscores"
        problems.append(f"{where}: {message}.")
    return value
