"""Settings that are each valid but do not fit together."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from nodulelab.guards.errors import suggestion

CHANNELS = ("grey", "mask", "lbp", "hog")
# Layers that shrink the image: c is a convolution without padding, p a pooling.
SHRINKING = {"three_block": "cpcpcp", "single_branch": "ccpcp", "multi_branch": "ccpcp", "multi_crop": "pppp"}


def smallest_crop_px(network: Mapping[str, Any]) -> int:
    side = 1
    for layer in reversed(SHRINKING.get(network["architecture"], "")):
        side = side * 2 if layer == "p" else side + network["kernel"] - 1
    return side


def _picture_problems(entry: Mapping[str, Any]) -> Iterator[str]:
    if "window_hu" in entry and entry["window_hu"][0] >= entry["window_hu"][1]:
        yield f"window_hu {entry['window_hu']} must run from low to high."
    if "crop" not in entry:
        return
    crop = entry["crop"]
    if crop["view"] != "axial" and crop["spacing_mm"] is None:
        yield f"the view '{crop['view']}' needs a spacing_mm."
    if crop["view"] == "volume" and entry.get("kind") != "radiomics":
        yield "it takes planes, so its crop's view cannot be 'volume'."
    if max(entry.get("distances", [0])) >= crop["size_px"]:
        yield f"the distance {max(entry['distances'])} does not fit a crop of {crop['size_px']} pixels."


def _network_problems(network: Mapping[str, Any]) -> Iterator[str]:
    yield from _picture_problems(network)
    size_px, channels = network["crop"]["size_px"], network["channels"].split("+")
    for channel in channels:
        if channel not in CHANNELS:
            yield f"unknown channel '{channel}'. {suggestion(channel, CHANNELS)}"
    if size_px < smallest_crop_px(network):
        kernel = f" with kernel {network['kernel']}" if "kernel" in network else ""
        yield (
            f"{network['architecture']}{kernel} needs a crop of {smallest_crop_px(network)} pixels or more, "
            f"not {size_px}."
        )
    if "field_mm" in network and network["field_mm"] > size_px * (network["crop"]["spacing_mm"] or 0):
        yield f"field_mm {network['field_mm']} needs a crop with a spacing_mm that is at least as wide."
    if "hog" in channels and network["hog_cell_px"] > size_px:
        yield f"a HOG cell of {network['hog_cell_px']} pixels does not fit a crop of {size_px}."


def study_problems(study: Mapping[str, Any], cohorts: Sequence[str]) -> Iterator[str]:
    for key in ("cohort", "external"):
        if study[key] is not None and study[key] not in cohorts:
            yield f"there is no cohort '{study[key]}'. {suggestion(study[key], cohorts)}"
    if study["external"] and (not study["export"] or study["labels"]["classes"] != 2):
        yield "an external test scores exported two-class models: set export: true and labels.classes: 2."
    split = study["split"]
    if split["validation"] + (split["test"] if split["scheme"] == "holdout" else 1 / split["folds"]) >= 0.95:
        yield "the validation and test shares leave next to nothing for training."
    if (sizes := study["labels"]["diameter_mm"]) and sizes[0] >= sizes[1]:
        yield f"labels.diameter_mm {sizes} must run from small to large."

    networks, features, models = study["networks"], study["features"], study["models"]
    if not networks and not models:
        yield "it has no networks and no models. Name a preset, such as 'preset: radiomics'."
    stacks = study["stacks"]
    taken = (networks.keys() & {*features, *models}) | (stacks.keys() & {*networks, *models})
    for name in sorted(taken | ({"size", "target"} & {*networks, *features, *models, *stacks})):
        yield (
            f"the name '{name}' is taken: networks and stacks share a name with nothing, and 'size' and 'target' "
            "are reserved."
        )
    scoring = [
        *(n for n, v in networks.items() if any(each["architecture"] != "autoencoder" for each in v.values())),
        *models,
        "size",
    ]
    for name, members in stacks.items():
        for member in members:
            if member not in scoring:
                yield f"stacks.{name}: there is no model '{member}'. {suggestion(member, scoring)}"
    regresses = any(model["classifier"] == "rating_trees" for model in models.values())
    if study["labels"]["classes"] != 2 and (stacks or regresses or study["learn_from_ratings"]):
        yield "stacks, rating_trees and learn_from_ratings are for two classes."
    for name, entry in features.items():
        yield from (f"features.{name}: {problem}" for problem in _picture_problems(entry))
    for name, variants in networks.items():
        found = dict.fromkeys(problem for variant in variants.values() for problem in _network_problems(variant))
        yield from (f"networks.{name}: {problem}" for problem in found)
    sets = [*features, *networks, "size"]
    for name, model in models.items():
        for wanted in model["features"]:
            if wanted not in sets:
                yield f"models.{name}: there is no feature set or network '{wanted}'. {suggestion(wanted, sets)}"
    for name in study["tsne"]:
        if name not in networks:
            yield f"tsne: there is no network '{name}'. {suggestion(name, list(networks))}"
