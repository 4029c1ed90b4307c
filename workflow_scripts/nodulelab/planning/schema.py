"""A JSON Schema of configs, for editors: `python -m nodulelab.planning.schema > schemas/config.schema.json`.

It offers and explains keys. Whether a value is right depends on presets and sweeps, so that is left to a run.
"""

import json
from collections.abc import Sequence
from typing import Any, Literal, get_args, get_origin

from nodulelab.classifiers.settings import CLASSIFIERS
from nodulelab.cohorts.settings import FORMATS
from nodulelab.features.settings import FEATURE_SETS
from nodulelab.methods.settings import Settings, forms
from nodulelab.networks.settings import ARCHITECTURES
from nodulelab.planning.study import Shared, Study

Schema = dict[str, Any]


def _keys(classes: Sequence[type[Settings]]) -> Schema:
    """An object with the keys of any of these classes."""
    keys: Schema = {}
    for name, field in (item for settings in classes for item in settings.model_fields.items()):
        key, form = keys.setdefault(name, {}), forms(field.annotation)[0]
        if field.description:
            key.setdefault("description", " ".join(field.description.split()))
        if get_origin(form) is Literal:
            key["examples"] = list(dict.fromkeys([*key.get("examples", []), *get_args(form)]))
        elif isinstance(form, type) and issubclass(form, Settings):
            key |= _keys([form])
    closed = all(settings.model_config.get("extra") == "forbid" for settings in classes)
    return {"properties": keys, "additionalProperties": not closed}


def config_schema() -> Schema:
    study = _keys([Study, Shared])
    for section, family in (("features", FEATURE_SETS), ("networks", ARCHITECTURES), ("models", CLASSIFIERS)):
        study["properties"][section]["additionalProperties"] = _keys(family)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "required": ["cohorts", "studies"],
        "additionalProperties": False,
        "properties": {
            "cohorts": {"type": "object", "additionalProperties": _keys(FORMATS)},
            "studies": {"type": "array", "items": study | {"required": ["name", "cohort"]}},
        },
    }


if __name__ == "__main__":
    print(json.dumps(config_schema(), indent=1))
