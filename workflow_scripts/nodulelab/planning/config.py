"""Turns a config as it is written into typed cohorts and studies, naming every mistake at once."""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice, product
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from nodulelab.classifiers.settings import Logistic
from nodulelab.cohorts.settings import AnyCohort, Format
from nodulelab.evaluation.settings import ACQUISITION, SIZE
from nodulelab.features.settings import FEATURE_SETS, Acquisition, Size
from nodulelab.guards.errors import InputError, stop_on
from nodulelab.methods.method import Method, class_for
from nodulelab.methods.settings import Settings, mistakes, plain, takes_a_list, unknown_key
from nodulelab.networks.settings import ARCHITECTURES, AnyArchitecture, Architecture, Training
from nodulelab.planning.consistency import study_problems
from nodulelab.planning.presets import SECTIONS, Written, merged, with_preset
from nodulelab.planning.study import FolderName, Shared, Study

MOST_VARIANTS = 200


def _entries(given: Any) -> Any:
    """Names as text, and without what `null` removes."""
    if not isinstance(given, Mapping):
        return given
    return {str(name): entry for name, entry in given.items() if entry is not None}


class Config(Settings):
    cohorts: Annotated[dict[FolderName, AnyCohort], BeforeValidator(_entries)]
    """The cohorts, by name."""
    studies: Annotated[list[dict[Any, Any]], Field(min_length=1)]
    """The studies."""


class _Problems(list[str]):
    def attempt[Result](self, where: str, validate: Callable[[Any], Result], given: Any) -> Result | None:
        try:
            return validate(given)
        except ValidationError as error:
            self.extend(problem for problem in mistakes(error, where) if problem not in self)
        except (ValueError, InputError) as error:
            self.append(f"{where}: {error}")
        return None


def _combinations(entry: Any, settings: type[Settings]) -> Iterator[tuple[Any, list[str]]]:
    """Each combination of the values that are listed where one is expected, and the keys that vary."""
    if not isinstance(entry, Mapping):
        yield entry, []
        return
    known = settings.model_fields
    swept = {
        key: [item for place, item in enumerate(value) if item not in value[:place]]
        for key, value in entry.items()
        if isinstance(value, list) and value and not (key in known and takes_a_list(known[key].annotation))
    }
    order = [key for key in dict.fromkeys([*known, *swept]) if len(swept.get(key, ())) > 1]
    for values in product(*swept.values()):
        yield {**entry, **dict(zip(swept, values, strict=True))}, order


def _inheriting(entry: Any, method: type[Method], shared: Shared, training: Written) -> Any:
    """The entry with the study's crop, window, region and training, where it takes them and has none of its own."""
    known = method.model_fields
    handed = {key: value for key, value in shared.model_dump(exclude_unset=True).items() if key in known}
    if handed.get("region") == "whole":
        # That is no region for a method whose own default is a mask.
        del handed["region"]
    own_crop = {"crop": known["crop"].default.dump()} if "crop" in known else {}
    return merged(merged(own_crop, handed | training), entry)


def _class_of(entry: Any, family: tuple[type[Method], ...], fallback: type[Method]) -> type[Method]:
    """If the entry names no method, validating it will say so."""
    try:
        return class_for(entry, family)
    except ValueError, TypeError:
        return fallback


def _variants(name: str, entry: Any, where: str, problems: _Problems) -> dict[str, Architecture]:
    variants, validate = {}, TypeAdapter[Architecture](AnyArchitecture).validate_python
    combinations = list(islice(_combinations(entry, _class_of(entry, ARCHITECTURES, Architecture)), MOST_VARIANTS + 1))
    if len(combinations) > MOST_VARIANTS:
        problems.append(f"{where}: a sweep may have {MOST_VARIANTS} combinations.")
    for combination, varied in combinations[:MOST_VARIANTS]:
        if variant := problems.attempt(where, validate, combination):
            suffix = "".join(f"-{key}_{plain(getattr(variant, key))}" for key in varied).lower().replace(" ", "")
            variants[name + re.sub(r"[^\w.+-]", "_", suffix)] = variant
    return variants


def _with_baselines(study: Study) -> Study:
    """A feature set or model of the user's named `acquisition` takes the place of ours."""
    features = {ACQUISITION: Acquisition(), **study.features, SIZE: Size()}
    models = {**study.models, SIZE: Logistic(features=[SIZE], C=[100])}
    models.setdefault(ACQUISITION, Logistic(features=[ACQUISITION], C=[1]))
    split = study.split
    if split.repeats is None and (study.needs_validation or split.scheme != "kfold"):
        split = split.model_copy(update={"repeats": 1})
    return study.model_copy(update={"features": features, "models": models, "split": split})


def _study(given: Written, where: str, cohorts: Mapping[str, Format | None], problems: _Problems) -> Study | None:
    before = len(problems)
    full = problems.attempt(where, with_preset, given)
    if full is None:
        return None
    full |= {section: _entries(full[section]) for section in SECTIONS if section in full}
    training = full.pop("training", {})
    for combination, _ in islice(_combinations(training, Training), MOST_VARIANTS):
        problems.attempt(f"{where}.training", Training.model_validate, combination)
    handed = {key: full.pop(key) for key in Shared.model_fields if key in full}
    shared = problems.attempt(where, Shared.model_validate, handed)
    if shared is None or len(problems) > before:
        return None

    if isinstance(full.get("features"), dict):
        full["features"] = {
            name: _inheriting(entry, _class_of(entry, FEATURE_SETS, Size), shared, {})
            for name, entry in full["features"].items()
        }
    if isinstance(full.get("networks"), dict):
        full["networks"] = {
            name: _variants(
                name,
                _inheriting(entry, _class_of(entry, ARCHITECTURES, Architecture), shared, training),
                f"{where}.networks.{name}",
                problems,
            )
            for name, entry in full["networks"].items()
        }
    if unknown := [key for key in full if key not in Study.model_fields]:
        problems += [
            f"{where}: {unknown_key(key, full[key], [*Study.model_fields, *Shared.model_fields])}" for key in unknown
        ]
    study = problems.attempt(where, Study.model_validate, {key: full[key] for key in full if key not in unknown})
    if study is None or len(problems) > before:
        return None
    problems += [f"{where}: {problem}" for problem in study_problems(study, cohorts)]
    return _with_baselines(study)


def resolve(config: Mapping[str, Any]) -> tuple[dict[str, Format], dict[str, Study]]:
    """The cohorts and the studies, by name."""
    problems = _Problems()
    top = problems.attempt("config", Config.model_validate, config)
    # Mistakes in the studies are named even while the cohorts have some.
    written = config if isinstance(config, Mapping) else {}
    named, listed = written.get("cohorts"), written.get("studies")
    cohorts = top.cohorts if top else dict.fromkeys(map(str, named if isinstance(named, Mapping) else ()))
    studies = [
        _study(given, f"study {given.get('name', number)}", cohorts, problems)
        for number, given in enumerate(top.studies if top else listed if isinstance(listed, list) else [], 1)
        if isinstance(given, dict)
    ]
    names = [study.name.casefold() for study in studies if study]
    problems += [f"config.studies: the name '{name}' is used twice." for name in set(names) if names.count(name) > 1]
    stop_on(problems)
    assert top is not None
    return top.cohorts, {study.name: study for study in studies if study}
