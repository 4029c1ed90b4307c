"""What the evaluation of a study's predictions depends on."""

from nodulelab.methods.settings import Settings

SIZE, ACQUISITION = BASELINES = ("size", "acquisition")
# The model that is, in each fold, the candidate which validated best there.
CHOSEN = "chosen"
# Names of rows in the tables that explain a model.
INTERCEPT, THE_REST = "(intercept)", "all other features"


class Evaluation(Settings):
    """`fixed` are the existing scores, and `unscaled` those of them that are no probabilities.

    `subgroups` and `sensitivities` are the report's.
    """

    positive_share: float
    seed: int
    leaks: bool
    fixed: list[str]
    unscaled: list[str]
    subgroups: list[str] = []
    sensitivities: list[float] = []
