"""Finds what Snakemake's reading of a config would lose, or refuse without saying where."""

import json
from pathlib import Path
from typing import Any

import yaml

from nodulelab.guards.errors import InputError, stop_on

HINTS = {
    "\t": "Indent with spaces, not tabs.",
    "\u00a0": "It has a non-breaking space: type a plain one.",
    "\\": "Write a path with / or in single quotes.",
}


def _syntax_problem(path: Path, text: str, error: yaml.YAMLError) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return f"{path.name} is not valid YAML: {error}"
    # An unclosed bracket or a missing colon is only noticed on a later line.
    last = error.problem_mark.line
    first = error.context_mark.line if error.context_mark else max(last - 1, 0)
    lines = text.splitlines()
    hints = [hint for sign, hint in HINTS.items() if sign in "".join(lines[first : last + 1])]
    context = f", {error.context} from line {first + 1}" if error.context and first != last else ""
    return " ".join([f"{path.name} line {last + 1} is not valid YAML: {error.problem}{context}.", *hints])


def check_config_file(path: Path) -> None:
    """Refuses bad syntax, and two equal keys, such as a second `studies:`, of which YAML readers keep the last."""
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

    try:
        text = path.read_text(encoding="utf-8")
        yaml.compose(text, Checker)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except yaml.YAMLError as error:
        try:
            json.loads(text)  # Snakemake also takes JSON, which is not YAML when indented with tabs.
        except ValueError:
            problems.append(_syntax_problem(path, text, error))
    stop_on(problems)
