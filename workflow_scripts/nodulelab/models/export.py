"""Writes a model with all that prediction needs, and nothing that names a patient."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nodulelab.features.tables import categories
from nodulelab.models.folder import CLASSIFIERS, write_manifest
from nodulelab.networks.choice import chosen_variant
from nodulelab.reporting.pages import render
from nodulelab.versions import versions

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
        "ranges": ranges,
        "categories": {name: sorted(categories(texts[name]).dropna().unique()) for name in texts},
    }


def export_model(
    folder: Path, parts: Mapping[str, Any], fitted: Mapping[str, Any], study: Mapping[str, Any], metrics: pd.DataFrame
) -> None:
    """`parts` is from the plan, `fitted` the model's entry in choices.json, and `study` what all its models share."""
    folder.mkdir(parents=True)
    folds = {}
    for fold, fit in fitted["folds"].items():
        networks = {}
        for name, network in parts["networks"].items():
            variant = chosen_variant(network["folders"][fold])
            assert variant is not None, "a model with a diverged network is not scored"
            weights = f"{name}-{fold}.safetensors"
            shutil.copyfile(Path(network["folders"][fold][variant]) / "weights.safetensors", folder / weights)
            networks[name] = network["variants"][variant] | {"weights": weights}
        folds[fold] = {"networks": networks, "calibration": fit["calibration"]}
    if parts["classifier"]:
        shutil.copyfile(Path(parts["classifier"]) / "fits.skops", folder / CLASSIFIERS)

    facts = study["facts"]
    features = parts["features"].values()
    pictures = [*features, *(n["settings"] for fold in folds.values() for n in fold["networks"].values())]
    columns = [column for entry in features for column in entry.get("columns", [])]
    thresholds = [fold["calibration"].get("threshold") for fold in folds.values()]
    manifest = {
        "model": folder.name,
        "versions": versions(),
        "labels": study["labels"],
        "protocol": study["protocol"],
        "simulated": study["simulated"],
        "needs": {
            "masks": facts["masks"] and any(entry.get("region", "whole") != "whole" for entry in pictures),
            "volumes": facts["volumes"]
            and any(entry["crop"]["view"] != "axial" for entry in pictures if "crop" in entry),
            "size": any(entry["kind"] == "size" for entry in features),
            "columns": columns,
        },
        "threshold": None if None in thresholds else float(np.mean(thresholds)),
        "training_ranges": study["ranges"],
        "categories": {name: values for name, values in study["categories"].items() if name in columns},
        "inputs": parts["inputs"],
        "features": parts["features"],
        "folds": folds,
    }
    write_manifest(folder, manifest)
    card = render("model_card.md", **manifest, counts=study["counts"], metrics=metrics.to_dict("records"))
    (folder / "README.md").write_text(card, encoding="utf-8")
