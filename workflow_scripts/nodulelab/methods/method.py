"""A method is a network, feature set or classifier: its settings, and what it declares about itself."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, cast, get_args

from pydantic import ConfigDict

from nodulelab.guards.errors import suggestion
from nodulelab.methods import code
from nodulelab.methods.settings import Settings


class Method(Settings):
    """Names its implementation without importing it, so that planning a run loads no numerical library."""

    # The setting that says which method is meant, such as `architecture`.
    named_by: ClassVar[str]
    implemented_by: ClassVar[str]
    # Whether it is tried on a made-up input before a run starts, because nodulelab's tests cannot know it.
    needs_trial: ClassVar[bool] = False

    @classmethod
    def answers_to(cls, name: str) -> bool:
        return name.lower() in get_args(cls.model_fields[cls.named_by].annotation)

    @property
    def name(self) -> str:
        return getattr(self, self.named_by)

    @property
    def reference(self) -> str:
        """Where its function or class is: `package.module:name`, or `file.py:name`."""
        return self.implemented_by

    @property
    def references(self) -> tuple[str, ...]:
        """All the code that it names, and on which its results therefore depend."""
        return (self.reference,)

    @property
    def requirements(self) -> Sequence[str]:
        return ()

    @property
    def builtins(self) -> Sequence[str]:
        """The ready-made classifiers that it draws on, whose training patients must not be in its study."""
        return ()

    @property
    def runs_users_code(self) -> bool:
        return False

    def implementation(self) -> Any:
        return code.load(self.reference, self.requirements)

    def arguments(self, beyond: type[Method]) -> dict[str, Any]:
        """The settings that this method adds to those of its family."""
        return {key: value for key, value in self if key not in {*beyond.model_fields, *UsersMethod.model_fields}}


class UsersMethod(Method):
    """Takes any further key, and passes it on to the user's code. List it last among a class's bases."""

    model_config = ConfigDict(extra="allow")
    needs_trial = True

    packages: list[str] = []
    """Further packages that its code imports, as pip names them, such as `einops==0.8.1`."""

    @classmethod
    def answers_to(cls, name: str) -> bool:
        return code.is_reference(name)

    @property
    def reference(self) -> str:
        return self.name

    @property
    def requirements(self) -> Sequence[str]:
        return self.packages

    @property
    def runs_users_code(self) -> bool:
        return True


def class_for[Family: Method](given: Mapping[str, Any], family: Sequence[type[Family]]) -> type[Family]:
    """The member of a family that an entry of the config names."""
    key = family[0].named_by
    if given.get(key) is None:
        raise ValueError(f"'{key}' is missing.")
    name = str(given[key]).strip()
    for method in family:
        if method.answers_to(name):
            return method
    known = [option for method in family for option in get_args(method.model_fields[key].annotation)]
    own = " Name your own as mine.py:name." * any(issubclass(method, UsersMethod) for method in family)
    raise ValueError(f"there is no {key} '{name}'. {suggestion(name, known)}{own}")


def one_of[Family: Method](given: Any, family: Sequence[type[Family]]) -> Family:
    if isinstance(given, Method):
        return cast(Family, given)
    if not isinstance(given, Mapping):
        raise ValueError(f"{given!r} should be keys with values, such as {{{family[0].named_by}: ...}}.")
    return class_for(given, family).model_validate(given)
