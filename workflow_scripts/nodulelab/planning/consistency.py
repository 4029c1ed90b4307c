"""Settings of a study that are each valid but do not fit together."""

from collections.abc import Iterator, Mapping

from nodulelab.cohorts.settings import Format
from nodulelab.evaluation.settings import ACQUISITION, CHOSEN, SIZE
from nodulelab.features.settings import ImageFeatures
from nodulelab.guards.errors import suggestion
from nodulelab.planning.study import Study


def _cohort_problems(study: Study, cohorts: Mapping[str, Format | None]) -> Iterator[str]:
    used = {name for model in study.models.values() for name in model.features}
    looking = [*study.networks, *(name for name in used if isinstance(study.features.get(name), ImageFeatures))]
    looking += [name for name, score in study.scores.items() if score.builtins]
    for name in study.cohorts:
        if name not in cohorts:
            yield f"there is no cohort '{name}'. {suggestion(name, list(cohorts))}"
        elif looking and (cohort := cohorts[name]) and not cohort.has_images:
            yield f"the cohort '{name}' has no images, which {min(looking)} needs. Choose 'preset: tabular'."
    if len(set(study.external)) < len(study.external):
        yield "external names a cohort twice."
    if study.external and (not study.export or study.labels.classes != 2):
        yield "an external test scores exported two-class models: set export: true and labels.classes: 2."


def _name_problems(study: Study) -> Iterator[str]:
    networks, features, models = set(study.networks), set(study.features), set(study.models)
    stacks = {*study.stacks, *study.scores}
    taken = (networks & (features | models)) | (stacks & (networks | models)) | (study.stacks.keys() & study.scores)
    taken |= {SIZE, "target"} & (networks | features | models | stacks)
    taken |= ({ACQUISITION} & (networks | stacks)) | ({CHOSEN} & (networks | models | stacks) - {study.primary})
    for name in sorted(taken):
        yield (
            f"the name '{name}' is taken: networks, stacks and scores share a name with nothing, and 'size', 'target', "
            "'acquisition' and 'chosen' are reserved."
        )


def _missing(where: str, what: str, names: list[str], known: list[str]) -> Iterator[str]:
    return (f"{where}: there is no {what} '{name}'. {suggestion(name, known)}" for name in names if name not in known)


def study_problems(study: Study, cohorts: Mapping[str, Format | None]) -> Iterator[str]:
    """Call this before the baselines are added."""
    yield from _cohort_problems(study, cohorts)
    yield from _name_problems(study)
    if not study.networks and not study.models:
        yield "it has no networks and no models. Name a preset, such as 'preset: radiomics'."
    members = [*(name for name in study.named_models if name not in study.stacks), SIZE]
    for name, listed in study.stacks.items():
        yield from _missing(f"stacks.{name}", "model", listed, members)
        if not listed:
            yield f"stacks.{name} has no members."
    for name, model in study.models.items():
        sets = [*study.features, *study.networks, SIZE, ACQUISITION]
        yield from _missing(f"models.{name}", "feature set or network", model.features, sets)
    yield from _missing("tsne", "network", study.tsne, list(study.networks))
    yield from _missing("primary", "model", [study.primary] if study.primary else [], [*study.stacks, *members])
    yield from _missing(
        "reference", "model or score", [study.reference], [*study.stacks, *members, ACQUISITION, *study.scores]
    )
    if study.reference == study.primary != SIZE:
        yield f"{study.primary} cannot be both the primary model and its reference."
    regresses = any(model.learns_ratings for model in study.models.values())
    if study.labels.classes != 2 and (study.stacks or study.scores or regresses or study.learn_from_ratings):
        yield "stacks, scores, rating_trees and learn_from_ratings are for two classes."
