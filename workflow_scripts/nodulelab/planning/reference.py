"""Writes docs/settings.md from the schemas: `python -m nodulelab.planning.reference > docs/settings.md`."""

import json
from collections.abc import Iterator, Mapping

from nodulelab.planning.schema import Schema, load

INTRODUCTION = """# Settings

Generated from `schemas/` by `python -m nodulelab.planning.reference`. A key that is not listed here is refused.

A study takes its preset's settings, and any key beside `preset` overrides them. Mappings are merged, lists
are replaced, and `null` removes one of the preset's networks, models or feature sets:

```yaml
cohorts:
  lidc: {format: lidc, path: data/LIDC-IDRI}
studies:
  - name: wider
    cohort: lidc
    preset: multichannel_cnn
    labels: {statistic: median, rating_3: drop}
    networks:
      multibranch: null
      multichannel: {kernel: [3, 5]}
```

In a network, a list of values is a sweep. Every combination is trained and reported as a model, here
`multichannel-kernel_3` and `multichannel-kernel_5`; `multichannel` itself is the one that validates best in each fold.
"""


def _rows(properties: Mapping[str, Schema], prefix: str) -> Iterator[str]:
    for key, rule in properties.items():
        options = rule.get("enum") or rule.get("items", {}).get("enum", [])
        choices = f" One of {', '.join(f'`{option}`' for option in options)}." if options and "enum" in rule else ""
        choices = choices or (f" Any of {', '.join(f'`{option}`' for option in options)}." if options else "")
        stated = "default" in rule and rule["default"] != {} and not rule.get("inherited")
        default = f"`{json.dumps(rule['default'])}`".replace('"', "") if stated else ""
        yield f"| `{prefix}{key}` | {default} | {rule['description']}{choices} |"
        if "properties" in rule and not rule.get("inherited"):
            yield from _rows(rule["properties"], f"{prefix}{key}.")


def _section(title: str, schema: Schema, skip: Schema) -> Iterator[str]:
    yield f"\n## {title}\n\n| Key | Default | Meaning |\n| --- | --- | --- |"
    yield from _rows({key: rule for key, rule in schema["properties"].items() if key not in skip}, "")
    variants = schema.get("variants", {"options": {}})
    for name, properties in variants["options"].items():
        if properties:
            yield f"| **With `{variants['by']}: {name}`** | | |"
            yield from _rows(properties, "")


def reference() -> str:
    study = load("schemas", "study.schema")
    entries = {key: rule.get("additionalProperties") for key, rule in study["properties"].items()}
    lines = [
        INTRODUCTION.rstrip(),
        *_section("A cohort", load("schemas", "config.schema")["properties"]["cohorts"]["additionalProperties"], {}),
        *_section("A study", study, {}),
        *_section("A feature set", entries["features"], {}),
        *_section("A network", entries["networks"], study["properties"]["training"]["properties"]),
        "\nA network also takes every key of `training`.",
        *_section("A model", entries["models"], {}),
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    print(reference())
