"""Writes a model with all that prediction needs, and nothing that names a patient."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nodulelab.features.tables import categories
from nodulelab.models.folder import write_manifest
from nodulelab.networks.choice import chosen_variant
from nodulelab.reporting.pages import render
from nodulelab.runtime.versions import versions

# With the margin by which a new value may pass the training range before it is flagged.
WATCHED = {"spacing_mm": 0.05, "slice_thickness_mm": 0.25, "diameter_mm": 1.0, "centre_hu": 50.0}


def describe_training(nodules: pd.DataFrame, splits: pd.DataFrame, columns: Sequence[str]) -> dict[str, Any]:
    """Counts, categories, and the ranges that hold 99% of the nodules which some fold learned from."""
    seen = splits[splits["role"] != "test"].drop_duplicates("nodule_id")
    nodules = nodules[nodules["nodule_id"].isin(seen["nodule_id"])]
    classes = ", ".join(
        f"{count:,} of class {label}" for label, count in seen["label"].value_counts().sort_index().items()
    )
    ranges = {}
    for column, margin in WATCHED.items():
        if nodules[column].notna().mean() > 0.5:
            low, high = nodules[column].astype(float).quantile([0.005, 0.995])
            ranges[column] = [round(low - margin, 2), round(high + margin, 2)]
    texts = nodules[list(dict.fromkeys(columns))].select_dtypes(exclude="number")
    return {
        "counts": {"nodules": len(seen), "patients": seen["patient_id"].nunique(), "classes": classes},
        "training_ranges": ranges,
        "categories": {name: sorted(categories(texts[name]).dropna().unique()) for name in texts},
    }


def _copy_networks(folder: Path, networks: Mapping[str, Any], trained: Mapping[str, Any], fold: str) -> dict[str, Any]:
    stored = {}
    for name, variants in networks.items():
        variant = chosen_variant(trained[name][fold])
        assert variant is not None, "a model with a diverged network is not scored"
        stored[name] = variants[variant] | {"weights": f"{name}-{fold}.safetensors"}
        shutil.copyfile(Path(trained[name][fold][variant]) / "weights.safetensors", folder / stored[name]["weights"])
    return stored


def export_model(folder: Path, fitted: Mapping[str, Any], study: Mapping[str, Any], metrics: pd.DataFrame) -> None:
    """`fitted` is the model's entry in choices.json, and `study` what all the study's models share.

    Every model is stored as a weighted sum of members; all but a stack have one.
    """
    folder.mkdir(parents=True)
    weights = {fold: fit.get("weights", {folder.name: 1.0}) for fold, fit in fitted["folds"].items()}
    parts = {name: study["parts"][name] for name in next(iter(weights.values()))}
    networks = {name: variants for part in parts.values() for name, variants in part["networks"].items()}
    features = {name: entry for part in parts.values() for name, entry in part["features"].items()}
    folds = {
        fold: {
            "networks": _copy_networks(folder, networks, study["networks"], fold),
            "weights": weights[fold],
            "calibration": fit["calibration"],
        }
        for fold, fit in fitted["folds"].items()
    }
    classifiers = {name: f"{name}.skops" for name in parts if name in study["classifiers"]}
    for name, file in classifiers.items():
        shutil.copyfile(Path(study["classifiers"][name]) / "fits.skops", folder / file)

    had = study["facts"] | {"size": True}
    needs = {
        key: had[key] and any(part["needs"][key] for part in parts.values()) for key in ("masks", "volumes", "size")
    }
    columns = [column for entry in features.values() for column in entry.get("columns", [])]
    thresholds = [fold["calibration"].get("threshold") for fold in folds.values()]
    manifest = {
        "model": folder.name,
        "versions": versions(),
        **{key: study[key] for key in ("labels", "protocol", "simulated", "training_ranges")},
        "needs": needs | {"columns": columns},
        "threshold": None if None in thresholds else float(np.mean(thresholds)),
        "categories": {name: values for name, values in study["categories"].items() if name in columns},
        "members": {
            name: {"inputs": part["inputs"], "classifier": classifiers.get(name)} for name, part in parts.items()
        },
        "features": features,
        "folds": folds,
    }
    write_manifest(folder, manifest)
    card = render("model_card.md", **manifest, counts=study["counts"], metrics=metrics.to_dict("records"))
    (folder / "README.md").write_text(card, encoding="utf-8")
