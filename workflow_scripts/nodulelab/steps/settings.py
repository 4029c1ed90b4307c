"""The steps, each with its grid of settings and its traits."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field, SerializeAsAny

from nodulelab.cohorts.names import column_name
from nodulelab.guards.errors import suggestion
from nodulelab.methods.method import Method, one_of
from nodulelab.methods.settings import Count, Distinct, Share, grid_of, plain

Counts = Annotated[list[Count], Field(min_length=1), Distinct]
Shares = Annotated[list[Share], Field(min_length=1), Distinct]
DEFAULT_KEEP = 10


class Step(Method):
    """Its function takes the training rows, the step and some entries of its grid, and gives a fit for each entry.

    Each numeric setting is a list of values to search.
    """

    named_by = "step"
    # Whether it drops features. If so its fit is their indices, and otherwise an `Adjustment`.
    selects: ClassVar[bool] = True
    uses_labels: ClassVar[bool] = True
    # Whether it needs each feature measured on several outlines of a nodule.
    needs_repeats: ClassVar[bool] = False
    # A function of the cohort's rows and the step, which lists why the step could do nothing there.
    checked_by: ClassVar[str | None] = None

    step: str
    """What is fitted: one of those below."""

    @property
    def needed_columns(self) -> Sequence[str]:
        return ()

    def searched(self) -> dict[str, list[Any]]:
        return plain({key: value for key, value in self.arguments(beyond=Step).items() if isinstance(value, list)})

    def grid(self) -> list[dict[str, Any]]:
        return grid_of(self.searched())


class Stability(Step):
    implemented_by = "nodulelab.steps.stability:stable"
    checked_by = "nodulelab.steps.stability:problems"
    uses_labels = False
    needs_repeats = True

    step: Literal["stability"] = "stability"
    min_icc: Shares = [0.75]
    """The least agreement of a feature across a nodule's outlines, as ICC(2,1)."""


class Correlation(Step):
    implemented_by = "nodulelab.steps.correlation:uncorrelated"
    uses_labels = False

    step: Literal["correlation"] = "correlation"
    max_correlation: Shares = [0.9]
    """The largest absolute correlation between two features that are kept."""
    method: Literal["spearman", "pearson"] = "spearman"
    """Of ranks, or of values."""


class Univariate(Step):
    implemented_by = "nodulelab.steps.relevance:univariate"

    step: Literal["univariate"] = "univariate"
    keep: Counts | None = None
    """The most features to keep; 10 unless `max_p` is given."""
    max_p: Shares | None = None
    """The largest p-value of a feature that is kept, without correction."""
    test: Literal["rank", "anova"] = "rank"
    """Mann-Whitney or Kruskal-Wallis; or the t-test or analysis of variance."""

    def searched(self) -> dict[str, list[Any]]:
        return super().searched() or {"keep": [DEFAULT_KEEP]}


class Penalised(Step):
    implemented_by = "nodulelab.steps.penalised:penalised"

    keep: Counts | None = None
    """The most features to keep; 10 unless `penalty` is given."""
    penalty: Shares | None = None
    """As a share of the weakest penalty that keeps no feature."""

    def searched(self) -> dict[str, list[Any]]:
        return super().searched() | ({} if self.keep or self.penalty else {"keep": [DEFAULT_KEEP]})


class Lasso(Penalised):
    step: Literal["lasso"] = "lasso"


class ElasticNet(Penalised):
    step: Literal["elastic_net"] = "elastic_net"
    l1_ratio: Annotated[list[Annotated[float, Field(ge=0.01, le=1)]], Field(min_length=1), Distinct] = [0.5]
    """The lasso's share of the penalty. The rest is a ridge, which keeps correlated features together."""


class Mrmr(Step):
    implemented_by = "nodulelab.steps.relevance:mrmr"

    step: Literal["mrmr"] = "mrmr"
    keep: Counts = [DEFAULT_KEEP]
    """The most features to keep."""


class Combat(Step):
    implemented_by = "nodulelab.steps.combat:combat"
    checked_by = "nodulelab.steps.combat:problems"
    selects = False
    uses_labels = False

    step: Literal["combat"] = "combat"
    batch: Annotated[str, AfterValidator(column_name), Field(min_length=1)]
    """The column of the cohort's table whose differences are removed, such as `site` or `manufacturer`."""

    @property
    def needed_columns(self) -> Sequence[str]:
        return (self.batch,)


STEPS: tuple[type[Step], ...] = (Stability, Correlation, Univariate, Lasso, ElasticNet, Mrmr, Combat)


def step(given: Any) -> Step:
    """A name alone means that step with its defaults."""
    given = {"step": given} if isinstance(given, str) else given
    if isinstance(given, Mapping) and "step" in given:
        # `one_of` would offer a function of the user's, which a stored chain could not carry.
        name, known = str(given["step"]).strip(), [kind.model_fields["step"].default for kind in STEPS]
        if name.lower() not in known:
            raise ValueError(f"there is no step '{name}'. {suggestion(name, known)}")
    return one_of(given, STEPS)


AnyStep = Annotated[SerializeAsAny[Step], BeforeValidator(step)]


def step_names(steps: Sequence[Step]) -> list[str]:
    """The second step of a kind is numbered, as in `mrmr_2`."""
    kinds = [each.name for each in steps]
    numbers = [kinds[: place + 1].count(kind) for place, kind in enumerate(kinds)]
    return [kind if number == 1 else f"{kind}_{number}" for kind, number in zip(kinds, numbers, strict=True)]


def step_grid(steps: Sequence[Step]) -> list[dict[str, Any]]:
    """Every combination of the steps' settings, such as `{"stability.min_icc": 0.75, "mrmr.keep": 10}`."""
    names = step_names(steps)
    return [
        {f"{name}.{key}": value for name, own in zip(names, parts, strict=True) for key, value in own.items()}
        for parts in product(*(each.grid() for each in steps))
    ]


def per_step(steps: Sequence[Step], entry: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Each step's own settings from an entry of `step_grid`."""
    named = zip(step_names(steps), steps, strict=True)
    return [{key: entry[f"{name}.{key}"] for key in each.searched()} for name, each in named]
