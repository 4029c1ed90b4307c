"""A study's settings once its preset is filled in, and what follows from them."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from nodulelab.classifiers.settings import AnyClassifier, Classifier, Tuning
from nodulelab.evaluation.settings import BASELINES, SIZE, Evaluation
from nodulelab.features.clinical_settings import AnyScore, ExistingScore, Score
from nodulelab.features.settings import AnyFeatureSet, FeatureSet, ImageFeatures, TableFeatures
from nodulelab.imaging.settings import Crop, ImageMethod, Range, Region
from nodulelab.methods.method import Method
from nodulelab.methods.settings import Distinct, Seed, Settings, Share
from nodulelab.networks.settings import AnyArchitecture, Architecture, Training
from nodulelab.reporting.settings import Report
from nodulelab.sampling.label_settings import Keep, Labels
from nodulelab.sampling.settings import Balance, Needs, Sampling, Split

FolderName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
Name = Annotated[str, Field(pattern=r"^\w+$")]


class Shared(Settings):
    """What a study hands down to its feature sets and networks."""

    crop: Crop = Crop()
    """The crop of every feature set and network that names no other."""
    window_hu: Range = (-1000, 400)
    """Values outside this range are clipped."""
    region: Region = "whole"
    """The whole crop, or what `any` reader, `half` of them or `all` outlined. Without masks, the whole crop."""
    training: Training = Training()
    """Settings for all the study's networks."""


class Study(Settings):
    name: FolderName
    """Names the folder of results."""
    cohort: str
    """One of `cohorts`."""
    preset: str | None = None
    """One of ours by its name, or a YAML file of yours. Any key beside it overrides the preset's."""
    external: Annotated[list[str], BeforeValidator(lambda names: names or [])] = []
    """Further cohorts, or just one, that the finished models score as external tests."""
    seed: Seed = 0
    """Of the splits, the networks and the classifiers."""
    labels: Labels = Labels()
    """How a column, or the ratings, become classes."""
    keep: Keep = {}
    """Conditions on columns that a nodule must meet: a list of values, `{min: 50, max: 80}`, or `given`."""
    split: Split = Split()
    """Stratified, with each patient on one side."""
    balance: Balance = Balance()
    """Applied to the training part only."""
    learn_from_ratings: bool = False
    """Where there are ratings, networks and `rating_trees` learn those, also from nodules that the label rule
    leaves out."""
    features: dict[Name, AnyFeatureSet] = {}
    """Feature sets, by name. A set is computed only if a model uses it."""
    networks: dict[Name, dict[str, AnyArchitecture]] = {}
    """Networks, by name. Each is a model, and a feature set. A list of values is a sweep."""
    models: dict[Name, AnyClassifier] = {}
    """Classifiers of feature sets, by name. Lists of values are searched."""
    stacks: dict[Name, Annotated[list[str], Distinct]] = {}
    """Weighted sums of networks and models, by name. A member for which the cohort lacks masks or sizes is left out."""
    scores: dict[Name, AnyScore] = {}
    """Existing scores, by name, which are evaluated unchanged beside the models."""
    primary: str | None = None
    """The model that leads the report. With `null`, each fold chooses one, and those rows are the model `chosen`."""
    reference: str = SIZE
    """The model or score that the finding compares the leading model with, beside size."""
    tuning: Literal["nested", "validation"] = "nested"
    """Whether classifiers are tuned by cross-validation within each fold, or on its validation patients. Those of
    a network's embedding always use validation patients."""
    cross_validation: Annotated[int, Field(ge=1, le=20)] = 1
    """Above 1, a classifier that is tuned on validation patients is also cross-validated in this many folds of
    them, then refitted with them. Under `nested`, it is the number of inner folds."""
    positive_share: Share = 0.5
    """The share of positives for which thresholds are set and `weighted_accuracy` is given."""
    tsne: list[str] = []
    """Networks whose embedding the report draws."""
    report: Report = Report()
    """Its words, subgroups and operating points; see [the manuscript](manuscript.md). No model is fitted again."""
    export: bool = True
    """Whether to write `models/`."""

    @property
    def cohorts(self) -> list[str]:
        """Its own, and then any that tests it."""
        return [self.cohort, *self.external]

    @property
    def variants(self) -> dict[str, Architecture]:
        """Every network that is trained: a sweep has one for each combination, and any other just itself."""
        return {name: variant for variants in self.networks.values() for name, variant in variants.items()}

    def trained_as(self, variant: str) -> str:
        """Sweeps that pass through the same settings train them once, under the first name."""
        variants = self.variants
        return next(name for name, other in variants.items() if other == variants[variant])

    @property
    def network_models(self) -> dict[str, list[str]]:
        """Each network's variants to choose among; every variant of a sweep is also a model of its own."""
        models: dict[str, list[str]] = {}
        for name, variants in self.networks.items():
            if scoring := [variant for variant, settings in variants.items() if settings.classifies]:
                models |= {name: scoring} | {variant: [variant] for variant in scoring}
        return models

    @property
    def named_models(self) -> list[str]:
        """All but a sweep's single variants."""
        return [*self.stacks, *(name for name in self.networks if name in self.network_models), *self.models]

    def is_nested(self, model: str) -> bool:
        """A network's features look better on its training patients, so no cross-validation can use those."""
        return self.tuning == "nested" and not self.networks_of(model)

    def tuning_of(self, model: str) -> Tuning:
        stacked = any(model in members and not self.is_nested(name) for name, members in self.stacks.items())
        nested = self.is_nested(model)
        return Tuning(
            nested=nested, cross_validation=self.cross_validation, seed=self.seed, keeps_every_fit=stacked or not nested
        )

    @property
    def sampling(self) -> Sampling:
        return Sampling.model_validate({key: getattr(self, key) for key in Sampling.model_fields})

    @property
    def evaluation(self) -> Evaluation:
        sites = [self.split.column] if self.split.column and self.split.scheme == "by_column" else []
        return Evaluation(
            positive_share=self.positive_share,
            seed=self.seed,
            leaks=self.split.leaks,
            fixed=list(self.scores),
            unscaled=[name for name, score in self.scores.items() if not score.is_probability],
            subgroups=list(dict.fromkeys([*sites, *self.report.subgroups])),
            sensitivities=self.report.sensitivities if self.labels.classes == 2 else [],
        )

    @property
    def needs_validation(self) -> bool:
        """Whether any model relies on a fold's validation patients by themselves."""
        return bool(self.networks) or self.tuning == "validation"

    def inputs_of(self, model: str) -> list[str]:
        """The feature sets and networks that a network, classifier or stack draws on."""
        if model in self.stacks:
            return list(dict.fromkeys(name for member in self.stacks[model] for name in self.inputs_of(member)))
        return self.models[model].features if model in self.models else [model]

    def networks_of(self, model: str) -> list[str]:
        return [name for name in self.inputs_of(model) if name in self.networks]

    def features_of(self, model: str) -> dict[str, FeatureSet]:
        return {name: self.features[name] for name in self.inputs_of(model) if name not in self.networks}

    @property
    def used_features(self) -> dict[str, FeatureSet]:
        return {name: entry for model in self.models for name, entry in self.features_of(model).items()}

    @property
    def embedded(self) -> list[str]:
        """The networks whose embedding some classifier takes."""
        return list(dict.fromkeys(name for model in self.models for name in self.networks_of(model)))

    @property
    def image_methods(self) -> list[ImageMethod]:
        sets = [entry for entry in self.used_features.values() if isinstance(entry, ImageFeatures)]
        return [*self.variants.values(), *sets]

    @property
    def table_features(self) -> dict[str, TableFeatures]:
        return {name: entry for name, entry in self.used_features.items() if isinstance(entry, TableFeatures)}

    @property
    def batch_columns(self) -> list[str]:
        return list(dict.fromkeys(column for model in self.models.values() for column in model.needed_columns))

    @property
    def withheld_columns(self) -> list[str]:
        """Not among "all columns": those that label, split or harmonise the nodules, and existing scores."""
        scores = [score.column for score in self.scores.values() if isinstance(score, ExistingScore)]
        return [*filter(None, [self.labels.column, self.split.column]), *self.batch_columns, *scores]

    @property
    def builtins(self) -> list[str]:
        """The ready-made classifiers that it draws on in any way."""
        users: list[Method | Score] = [*self.methods, *self.scores.values()]
        return sorted({name for each in users for name in each.builtins})

    @property
    def needs(self) -> Needs:
        """A baseline, and a stack's member, are left out where the cohort lacks what they need. Other models stop."""
        optional = {*BASELINES, *(member for members in self.stacks.values() for member in members)}
        required = [
            entry for model in self.models if model not in optional for entry in self.features_of(model).values()
        ]
        must = any(isinstance(entry, ImageFeatures) and entry.needs_masks for entry in required)
        tables = self.table_features.values()
        return Needs(
            labels=self.labels,
            keep=self.keep,
            columns=list(dict.fromkeys(column for entry in tables for column in entry.needed_columns)),
            all_columns=any(entry.takes_all_columns for entry in tables),
            withheld=self.withheld_columns,
            batches=self.batch_columns,
            scores=self.scores,
            builtins=self.builtins,
            masks="required" if must else "optional" if any(each.uses_masks for each in self.image_methods) else None,
            size=any(isinstance(entry, TableFeatures) and entry.needs_sizes for entry in required),
            pairwise=any(model.pairwise for model in self.models.values()),
        )

    @property
    def methods(self) -> list[Method]:
        classifiers: list[Classifier] = list(self.models.values())
        return [*self.variants.values(), *self.used_features.values(), *classifiers]
