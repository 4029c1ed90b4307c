"""Reads a pyradiomics parameter file into the settings, so that an edit reruns its features and a model carries it."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from nodulelab.guards.errors import InputError
from nodulelab.methods.settings import plain, unknown_key
from nodulelab.methods.yaml_files import check_config_file

SECTIONS = ["setting", "imageType", "featureClass", "voxelSetting"]
# The file's name, for messages. Its folder would give a path away in the report.
READ_FROM = "read_from"


def _load(path: Path) -> Any:
    class Loader(yaml.SafeLoader):
        """pyradiomics' reader takes 1e-3 for a number."""

    Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?[\d.]+[eE][-+]?\d+$"), None)
    try:
        check_config_file(path)
        return yaml.load(path.read_bytes(), Loader)
    except InputError as error:
        raise ValueError(str(error)) from error
    except yaml.YAMLError as error:
        raise ValueError(f"{path.name} is not valid YAML: {' '.join(str(error).split())}.") from error


def name_of(parameters: Mapping[str, Any]) -> str:
    return parameters.get(READ_FROM, "parameters")


def read_parameters(given: Any) -> dict[str, Any] | None:
    """The content of a file, or content that is given, in one form however it was written or stored."""
    if given is None:
        return None
    content, origin = given, {}
    if isinstance(given, str | Path):
        path = Path(str(given).replace("\\", "/")).expanduser()
        content, origin = _load(path), {READ_FROM: path.name}
    if not isinstance(content, Mapping):
        raise ValueError(f"{origin.get(READ_FROM, given)} should hold pyradiomics' sections, such as 'setting'.")
    content = {**content, **origin}
    name = name_of(content)
    for key, value in content.items():
        if key not in [*SECTIONS, READ_FROM]:
            raise ValueError(f"{name}: {unknown_key(key, value, SECTIONS)}")
        if key in SECTIONS and not isinstance(value, Mapping | None):
            raise ValueError(f"{name}: '{key}' should be keys with values, not {value!r}.")
    try:
        return plain(json.loads(json.dumps(content, sort_keys=True, allow_nan=False)))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} may hold only names, finite numbers and lists of them: {error}.") from error
