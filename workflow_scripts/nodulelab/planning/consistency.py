"""Settings that are each valid but do not fit together."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from nodulelab.errors import suggestion

CHANNELS = ("grey", "lbp", "hog")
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
        yield f"{network['architecture']}{kernel} needs a crop of {smallest_crop_px(network)} pixels or more, not {size_px}."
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
    for name in sorted((networks.keys() & {*features, *models}) | ({"size"} & {*networks, *features, *models})):
        yield f"the name '{name}' is taken: a network shares its name with nothing, and 'size' is the baseline."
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
