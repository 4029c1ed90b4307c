"""Finds what Snakemake's reading of a config would lose."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from nodulelab.errors import stop_on


def refuse_repeated_keys(path: Path) -> None:
    """YAML readers keep only the last of two equal keys, such as a second `studies:`."""
    problems = []

    class Checker(yaml.SafeLoader):
        def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
            mapping = super().compose_mapping_node(anchor)
            seen: dict[str, yaml.Node] = {}
            for key, _ in mapping.value:
                if (first := seen.setdefault(str(key.value), key)) is not key:
                    problems.append(
                        f"{path.name} line {key.start_mark.line + 1}: '{key.value}' already stands on "
                        f"line {first.start_mark.line + 1}. Merge the two, or rename or remove one."
                    )
            return mapping

    # Snakemake also takes JSON, which is not YAML when indented with tabs.
    with suppress(yaml.YAMLError):
        yaml.compose(path.read_bytes(), Checker)
    stop_on(problems)
