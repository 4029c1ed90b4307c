"""The classifiers, each with its grid of settings and its traits."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, SerializeAsAny

from nodulelab.methods import code
from nodulelab.methods.method import Method, UsersMethod, one_of
from nodulelab.methods.settings import Count, Distinct, Positive, Settings, grid_of, plain
from nodulelab.steps.settings import AnyStep

# The name of the fit on all development patients, beside the folds' names.
ALL_PATIENTS = "all"
INNER_FOLDS = 5
Counts = Annotated[list[Count], Field(min_length=1)]
Amounts = Annotated[list[Positive], Field(min_length=1)]


class Classifier(Method):
    """A scikit-learn estimator. Each setting that its class adds is a list of values to search."""

    named_by = "classifier"
    fixed: ClassVar[Mapping[str, Any]] = {}
    swept_by: ClassVar[str] = "nodulelab.classifiers.sweeps:one_by_one"
    # Whether its time grows with the square of the rows.
    pairwise: ClassVar[bool] = False
    learns_ratings: ClassVar[bool] = False
    # From 0 to 1; the slow ones start first.
    slowness: ClassVar[float] = 0

    classifier: str
    """One of those below, whose settings keep scikit-learn's names; or any estimator,
    as `package.Class` or `mine.py:Class`."""
    features: Annotated[list[str], Field(min_length=1), Distinct]
    """Feature sets, networks, or `size`."""
    steps: list[AnyStep] = []
    """What is fitted before the classifier, in order; see [steps](steps.md)."""

    @property
    def needed_columns(self) -> list[str]:
        return list(dict.fromkeys(column for step in self.steps for column in step.needed_columns))

    @property
    def needs_repeats(self) -> bool:
        return any(step.needs_repeats for step in self.steps)

    @property
    def references(self) -> tuple[str, ...]:
        return (self.reference, *(step.reference for step in self.steps))

    @property
    def sweep(self) -> Callable[..., Any]:
        return code.load(self.swept_by)

    def searched(self) -> dict[str, list[Any]]:
        return plain(self.arguments(beyond=Classifier))

    def grid(self) -> list[dict[str, Any]]:
        return grid_of(self.searched())

    def build(self, settings: Mapping[str, Any], seed: int, rows: int) -> Any:
        """An unfitted estimator with one setting of the grid, for so many training rows."""
        estimator = self.implementation()(**{**self.fixed, **settings})
        if "random_state" in estimator.get_params() and "random_state" not in settings:
            estimator.set_params(random_state=seed)
        return estimator


class SvmRbf(Classifier):
    implemented_by = "sklearn.svm:SVC"
    fixed = {"cache_size": 600}
    swept_by = "nodulelab.classifiers.sweeps:shared_kernel"
    pairwise = True
    slowness = 0.4

    classifier: Literal["svm_rbf"] = "svm_rbf"
    C: Amounts = [0.1, 1, 10]
    """Inverse strength of the penalty."""
    gamma: Amounts = [0.0001, 0.0003, 0.001, 0.003, 0.01]
    """Of the kernel."""


class SvmLinear(Classifier):
    implemented_by = "sklearn.svm:LinearSVC"
    fixed = {"dual": False}

    classifier: Literal["svm_linear"] = "svm_linear"
    C: Amounts = [0.0001, 0.001, 0.01, 0.1]
    """Inverse strength of the penalty."""


class Logistic(Classifier):
    implemented_by = "sklearn.linear_model:LogisticRegression"
    fixed = {"solver": "newton-cg"}

    classifier: Literal["logistic"] = "logistic"
    C: Amounts = [0.001, 0.01, 0.1, 1]
    """Inverse strength of the penalty."""


class DecisionTree(Classifier):
    implemented_by = "sklearn.tree:DecisionTreeClassifier"

    classifier: Literal["decision_tree"] = "decision_tree"
    max_depth: Counts = [3, 5, 8]
    """Levels of the tree."""
    min_samples_leaf: Counts = [5, 20]
    """Rows in a leaf."""


class NaiveBayes(Classifier):
    implemented_by = "sklearn.naive_bayes:GaussianNB"

    classifier: Literal["naive_bayes"] = "naive_bayes"
    var_smoothing: Amounts = [0.000001, 0.01, 1]
    """Added to each variance."""


class Knn(Classifier):
    implemented_by = "sklearn.neighbors:KNeighborsClassifier"
    fixed = {"weights": "distance", "algorithm": "brute"}
    pairwise = True

    classifier: Literal["knn"] = "knn"
    n_neighbors: Counts = [5, 15, 45]
    """At most the training rows."""

    def build(self, settings: Mapping[str, Any], seed: int, rows: int) -> Any:
        return super().build({"n_neighbors": min(settings["n_neighbors"], rows)}, seed, rows)


class Adaboost(Classifier):
    implemented_by = "sklearn.ensemble:AdaBoostClassifier"
    swept_by = "nodulelab.classifiers.sweeps:shared_rounds"
    slowness = 0.8

    classifier: Literal["adaboost"] = "adaboost"
    n_estimators: Counts = [25, 100]
    """Trees."""


class Forest(Classifier):
    slowness = 0.8

    n_estimators: Counts = [200]
    """Trees."""
    min_samples_leaf: Counts = [1, 5]
    """Rows in a leaf."""


class RandomForest(Forest):
    implemented_by = "sklearn.ensemble:RandomForestClassifier"

    classifier: Literal["random_forest"] = "random_forest"


class ExtraTrees(Forest):
    implemented_by = "sklearn.ensemble:ExtraTreesClassifier"

    classifier: Literal["extra_trees"] = "extra_trees"


class RatingTrees(Forest):
    implemented_by = "sklearn.ensemble:ExtraTreesRegressor"
    fixed = {"max_features": 0.3}
    learns_ratings = True

    classifier: Literal["rating_trees"] = "rating_trees"


class Ensemble(Classifier):
    implemented_by = "nodulelab.classifiers.ensemble:Ensemble"
    slowness = 1

    classifier: Literal["ensemble"] = "ensemble"


class UsersClassifier(Classifier, UsersMethod):
    slowness = 0.8

    @property
    def runs_users_code(self) -> bool:
        return bool(self.packages) or not self.classifier.startswith("sklearn.")

    def searched(self) -> dict[str, list[Any]]:
        given = self.arguments(beyond=Classifier)
        return {key: value if isinstance(value, list) and value else [value] for key, value in given.items()}


CLASSIFIERS: tuple[type[Classifier], ...] = (
    *(Ensemble, SvmRbf, SvmLinear, Logistic, DecisionTree, NaiveBayes, Knn, Adaboost),
    *(RandomForest, ExtraTrees, RatingTrees, UsersClassifier),
)


def classifier(given: Any) -> Classifier:
    return one_of(given, CLASSIFIERS)


AnyClassifier = Annotated[SerializeAsAny[Classifier], BeforeValidator(classifier)]


class Tuning(Settings):
    """How one model of a study is tuned. A model that is exported fold by fold keeps every fit."""

    nested: bool
    cross_validation: int
    seed: int
    keeps_every_fit: bool
