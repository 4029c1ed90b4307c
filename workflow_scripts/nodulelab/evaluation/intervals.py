"""From a metric's resamples to an interval that stays within its possible values and always has a width."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

ALPHA = 0.05
# Resamples cannot show a kind of patient that the sample lacks, so this much of one is added to every spread.
UNSEEN_PATIENT = 0.1
# Being in or out of a resample shows only a quarter of the variance that a patient with very many nodules causes.
UNSEEN_SWAY = 0.75


@dataclass(frozen=True)
class Draws:
    """A metric between 0 and `highest`, which rests on so many `patients`.

    `values` are for the data as it is and then each resample. `sway` is how far the metric moves without each patient
    who outweighs the others.
    """

    values: np.ndarray
    sway: np.ndarray
    patients: float
    highest: float = 1.0

    @property
    def value(self) -> float:
        return float(np.clip(self.values[0], 0, self.highest))

    @property
    def variance(self) -> float:
        defined = self.values[1:][np.isfinite(self.values[1:])]
        return float(defined.var() + UNSEEN_SWAY * np.nansum(self.sway**2)) if len(defined) else np.nan

    def trials(self, inflation: float) -> float:
        """The number of independent trials whose share of successes would be as uncertain as this metric."""
        share, variance = self.value / self.highest, inflation * self.variance / self.highest**2
        unseen = UNSEEN_PATIENT / self.patients
        return (share * (1 - share) + unseen) / (variance + unseen / self.patients)


class Interval(NamedTuple):
    value: float
    low: float
    high: float


def wilson(share: float, trials: float, quantile: float) -> np.ndarray:
    """The bounds of Wilson's score interval."""
    pull = quantile**2 / trials
    centre = (share + pull / 2) / (1 + pull)
    reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return np.array([centre - reach, centre + reach]).clip(0, 1)


def interval(draws: Draws, inflation: float = 1.0, alpha: float = ALPHA) -> Interval:
    """Wilson's, for the resamples' variance times `inflation`, with Student's t for few patients."""
    quantile = stdtrit(draws.patients, alpha / 2)
    low, high = draws.highest * wilson(draws.value / draws.highest, draws.trials(inflation), quantile)
    return Interval(draws.value, float(np.minimum(low, draws.value)), float(np.maximum(high, draws.value)))
