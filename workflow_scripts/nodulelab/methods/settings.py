"""The base of all typed settings, which takes values as people write them in YAML."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from nodulelab.guards.errors import suggestion

Count = Annotated[int, Field(ge=1)]
Seed = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(gt=0, lt=1)]
Distinct = AfterValidator(lambda items: list(dict.fromkeys(items)))


def forms(annotation: Any) -> list[Any]:
    """The plain types that an annotation allows, without unions and constraints."""
    if get_origin(annotation) is Annotated:
        return forms(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [form for option in get_args(annotation) for form in forms(option)]
    return [annotation]


def takes_a_list(annotation: Any) -> bool:
    return any(get_origin(form) in (list, tuple) for form in forms(annotation))


def _as_meant(value: Any, annotation: Any) -> Any:
    """YAML reads 1e-3 as text and the name 2024 as a number; people write LPS, 0,5 and one item for a list."""
    form = forms(annotation)[0]
    if get_origin(form) in (list, tuple) and value is not None:
        items = value if isinstance(value, list | tuple) else [value]
        return [_as_meant(item, get_args(form)[0]) for item in items]
    if get_origin(form) is Literal:
        return next((option for option in get_args(form) if str(option) == str(value).strip().lower()), value)
    if form in (int, float) and isinstance(value, bool):
        return str(value)
    if form is str and type(value) is int:
        return str(value)
    if form in (int, float, Any) and isinstance(value, str) and re.fullmatch(r"0,\d+|-?\d+\.?\d*[eE][-+]?\d+", value):
        return float(value.replace(",", "."))
    if form is Any and isinstance(value, list):
        return [_as_meant(item, Any) for item in value]
    return value


def plain(value: Any) -> Any:
    """Whole numbers without a decimal point, as they stand in names and messages."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e15 else value


def grid_of(searched: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """Every combination of the values, in an order that does not depend on how the keys were written."""
    keys = sorted(searched)
    return [dict(zip(keys, values, strict=True)) for values in product(*(searched[key] for key in keys))]


class Settings(BaseModel):
    """Each field's docstring is its line in the manual."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _as_written(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        known = cls.model_fields
        if cls.model_config.get("extra") == "forbid" and (unknown := [key for key in given if key not in known]):
            raise ValueError(" ".join(unknown_key(key, given[key], list(known)) for key in unknown))
        return {key: _as_meant(value, known[key].annotation if key in known else Any) for key, value in given.items()}

    def dump(self) -> dict[str, Any]:
        """Plain values, from which the same settings can be made again. Further keys keep their exact types."""
        return plain(self.model_dump(mode="json")) | (self.model_extra or {})


def unknown_key(key: object, value: object, known: list[str]) -> str:
    after_a_comma = isinstance(key, int) and value is None
    advice = "Is it the end of a number? Use a decimal point." if after_a_comma else suggestion(key, known)
    return f"unknown key '{key}'. {advice}"


def mistakes(error: ValidationError, where: str) -> Iterator[str]:
    """Each of pydantic's findings as a sentence that names its place in the config."""
    for found in error.errors():
        keys = [key for key in found["loc"] if isinstance(key, str) and key != "[key]"]
        place = ".".join([where, *keys])
        if found["type"] == "missing":
            yield f"{'.'.join([where, *keys[:-1]])}: '{keys[-1]}' is missing or incomplete."
        elif found["type"] == "value_error":
            yield f"{place}: {found['ctx']['error']}"
        elif found["type"] == "string_pattern_mismatch":
            yield f"{place}: '{found['input']}' cannot be a name: use letters, digits and underscores."
        elif found["type"] in ("model_type", "dict_type"):
            yield f"{place}: {found['input']!r} should be keys with values, such as {{key: value}}."
        else:
            yield f"{place}: {found['input']!r} {found['msg'].removeprefix('Input ').removeprefix('List ')}."
