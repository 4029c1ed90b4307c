"""What the leading model is made of."""

from collections.abc import Mapping
from typing import Any

from nodulelab.evaluation.settings import CHOSEN
from nodulelab.planning.study import Study


def members(choices: Mapping[str, Any], model: str) -> list[str]:
    """Of a stack, those that were scored, the best on validation patients first. Any other model is its own."""
    scored = choices["models"]
    names = next(iter(scored[model]["folds"].values())).get("weights", [model])
    return sorted(names, key=lambda name: -scored[name]["validation_auc"])


def fitted_as(study: Study, choices: Mapping[str, Any]) -> str:
    """The leading model, or for `chosen` the winner that validated best over all folds."""
    leader = choices["put_forward"]
    if leader != CHOSEN or CHOSEN in study.named_models:
        return leader
    winners = dict.fromkeys(choices["winner_by_fold"].values())
    return max(winners, key=lambda name: choices["models"][name]["validation_auc"])


def leading_parts(study: Study, choices: Mapping[str, Any]) -> list[str]:
    """The networks and classifiers of the leading model."""
    return members(choices, fitted_as(study, choices))
