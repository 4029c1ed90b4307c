"""Brings classifiers that were stored under scikit-learn 1.9 or earlier into the form that 1.10 loads.

That release gave trees categorical splits: a further argument, two further fields in each node, and a few attributes.
"""

import io
import json
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.tree._tree import NODE_DTYPE

LEAF, NUMERIC = -1, 0
# What 1.10 sets in a tree or forest that has no categorical feature.
ATTRIBUTES = ("categorical_features", "is_categorical_", "_preprocessor", "_categorical_encoder", "_categorical_counts")


def _nodes_of(schema: Any) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict | list):
        for child in list(schema.values() if isinstance(schema, dict) else schema):
            yield from _nodes_of(child)
        if isinstance(schema, dict) and "__loader__" in schema:
            yield schema


def _as_bytes(array: np.ndarray) -> bytes:
    np.save(buffer := io.BytesIO(), array, allow_pickle=False)
    return buffer.getvalue()


def _migrate_tree(tree: dict[str, Any], files: dict[str, bytes]) -> None:
    arguments, stored = tree["__reduce__"]["args"]["content"], tree["content"]["content"]["nodes"]["file"]
    old = np.load(io.BytesIO(files[stored]), allow_pickle=False)
    nodes = np.zeros(len(old), NODE_DTYPE)
    for field in old.dtype.names:
        nodes[field] = old[field]
    nodes["split_kind"] = np.where(old["left_child"] < 0, LEAF, NUMERIC)
    name = f"categories-{stored}"
    files[stored], files[name] = _as_bytes(nodes), _as_bytes(np.full(int(arguments[0]["content"]), -1, np.intp))
    arguments.append(arguments[1] | {"file": name, "__id__": name})


def _add_attributes(estimator: dict[str, Any]) -> None:
    state = estimator["content"]
    nothing = {"__class__": "str", "__module__": "builtins", "__loader__": "JsonNode", "content": "null"}
    for name in ATTRIBUTES:
        if name not in state["content"]:
            state["content"][name] = nothing | {"is_json": True}
            state["key_types"]["content"].append(state["key_types"]["content"][0])


def migrated(stored: bytes) -> bytes:
    """A skops file, unchanged unless it holds earlier trees."""
    with zipfile.ZipFile(io.BytesIO(stored)) as archive:
        text = archive.read("schema.json")
        if b"TreeNode" not in text or b"is_categorical_" in text:
            return stored
        files, schema = {name: archive.read(name) for name in archive.namelist()}, json.loads(text)
    for node in _nodes_of(schema):
        if node["__loader__"] == "TreeNode":
            _migrate_tree(node, files)
        elif node["__loader__"] == "ObjectNode" and node["__module__"].endswith(("tree._classes", "ensemble._forest")):
            _add_attributes(node)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in (files | {"schema.json": json.dumps(schema).encode()}).items():
            archive.writestr(name, content)
    return buffer.getvalue()
