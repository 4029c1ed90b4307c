"""The statistics of intensities and texture matrices, as pyradiomics defines and names them."""

from functools import cached_property
from typing import Any

import numpy as np

Statistics = dict[str, Any]
TINY = np.finfo(float).tiny
QUANTILES = np.array([0.1, 0.25, 0.5, 0.75, 0.9])
POWERS = np.array([0.0, -2, 2, 1])


def entropy(shares: np.ndarray) -> np.ndarray:
    """In bits, along the last axis."""
    return -np.vecdot(shares, np.log2(shares + TINY))


def _moments(shares: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, each value's distance from it, and the variance."""
    mean = shares @ values
    centred = values - mean[..., None]
    return mean, centred, np.vecdot(shares * centred, centred)


def first_order(values: np.ndarray, counts: np.ndarray, voxel_volume: float) -> Statistics:
    """Of a region's values, and the number of them in each grey level."""
    values, size, shares = np.sort(values).astype(float), len(values), counts / len(values)
    low, lower, median, upper, high = np.interp(QUANTILES * (size - 1), np.arange(size), values)
    mean, energy = values.sum() / size, values @ values
    centred, middle = values - mean, values[values.searchsorted(low) : values.searchsorted(high, "right")]
    squares = centred * centred
    # The mean of equal values may be a rounding error off them.
    variance = squares.sum() / size if values[0] < values[-1] else np.float64(0)
    return {
        "10Percentile": low,
        "90Percentile": high,
        "Energy": energy,
        "Entropy": entropy(shares),
        "InterquartileRange": upper - lower,
        "Kurtosis": squares @ squares / size / variance**2 if variance else np.nan,
        "Maximum": values[-1],
        "MeanAbsoluteDeviation": np.abs(centred).sum() / size,
        "Mean": mean,
        "Median": median,
        "Minimum": values[0],
        "Range": values[-1] - values[0],
        "RobustMeanAbsoluteDeviation": np.abs(middle - middle.sum() / len(middle)).sum() / len(middle),
        "RootMeanSquared": np.sqrt(energy / size),
        "Skewness": squares @ centred / size / variance**1.5 if variance else np.nan,
        "TotalEnergy": energy * voxel_volume,
        "Uniformity": shares @ shares,
        "Variance": variance,
    }


class Cooccurrences:
    """Matrices x level x level, counted one way, and the grey level of each row. An empty matrix has no values."""

    def __init__(self, counts: np.ndarray, levels: np.ndarray) -> None:
        self.levels, self.joint = levels, np.add(counts, counts.mT, dtype=float)
        rows = self.joint @ np.ones(len(levels))
        totals = rows.sum(1, keepdims=True)
        totals[totals == 0] = np.nan
        self.marginal, self.cells = rows / totals, self.joint.reshape(len(counts), -1)
        self.cells /= totals

    def _shares_by(self, keys: np.ndarray) -> np.ndarray:
        """Matrices x key, from a key for each cell."""
        count = keys.max() + 1
        bins = np.arange(0, len(self.cells) * count, count)[:, None] + keys.ravel()
        return np.bincount(bins.ravel(), self.cells.ravel()).reshape(-1, count)

    @cached_property
    def _by_difference(self) -> np.ndarray:
        return self._shares_by(np.abs(self.levels[:, None] - self.levels))

    def moments(self) -> Statistics:
        """A matrix with a single grey level has no correlation."""
        shares, highest = self._by_difference, self.levels[-1]
        apart = np.arange(shares.shape[1], dtype=float)
        squared = apart * apart
        contrast = shares @ squared
        difference, _, difference_variance = _moments(shares, apart)
        mean, _, variance = _moments(self.marginal, self.levels)
        # For a symmetric matrix, the contrast is twice the variance less twice the covariance.
        covariance = variance - contrast / 2
        return {
            "Autocorrelation": covariance + mean * mean,
            "Contrast": contrast,
            "Correlation": covariance / np.where(variance > 0, variance, np.nan),
            "DifferenceAverage": difference,
            "DifferenceVariance": difference_variance,
            "Id": shares @ (1 / (1 + apart)),
            "Idm": shares @ (1 / (1 + squared)),
            "Idmn": shares @ (1 / (1 + squared / highest**2)),
            "Idn": shares @ (1 / (1 + apart / highest)),
            "InverseVariance": shares[:, 1:] @ (1 / squared[1:]),
            "JointAverage": mean,
            "JointEnergy": np.vecdot(self.cells, self.cells),
            "SumSquares": variance,
        }

    def clusters_and_entropies(self) -> Statistics:
        shares = self._shares_by(self.levels[:, None] + self.levels)
        mean, centred, tendency = _moments(shares, np.arange(shares.shape[1], dtype=float))
        cubes = shares * centred * centred * centred
        joint, marginal = entropy(self.cells), entropy(self.marginal)
        information = np.maximum(2 * marginal - joint, 0)
        return {
            "ClusterProminence": np.vecdot(cubes, centred),
            "ClusterShade": cubes.sum(1),
            "ClusterTendency": tendency,
            "DifferenceEntropy": entropy(self._by_difference),
            "Imc1": -information / (marginal + TINY),
            "Imc2": np.sqrt(1 - np.exp(-2 * information)),
            "JointEntropy": joint,
            "MaximumProbability": self.cells.max(1),
            "MCC": self._maximal_correlation(),
            "SumAverage": mean,
            "SumEntropy": entropy(shares),
        }

    def _maximal_correlation(self) -> np.ndarray:
        """The matrix that defines it has the eigenvalues of this symmetric one, squared. The largest is always 1."""
        scale = 1 / np.sqrt(np.where(self.marginal > 0, self.marginal, 1))
        values = np.linalg.eigvalsh(self.joint * scale[:, None] * scale[..., None])
        return np.abs(values[:, :-1]).max(1, initial=0)


def by_size(counts: np.ndarray, sizes: np.ndarray, levels: np.ndarray) -> Statistics:
    """Of matrices x level x size, under the names that they have for runs. Zones and dependences have the same."""
    counts, levels, sizes = counts.astype(float), levels.astype(float), sizes.astype(float)
    # sums[..., a, b] weighs each run by its level to the power a and its length to the power b.
    weighed = counts @ sizes[:, None] ** POWERS
    sums = levels ** POWERS[:, None] @ weighed
    total = sums[..., 0, :1]
    emphasis, of_level, of_size = (
        sums / total[..., None],
        weighed[..., 0] / total,
        np.ones(len(levels)) @ counts / total,
    )
    level_uniformity, size_uniformity = np.vecdot(of_level, of_level), np.vecdot(of_size, of_size)
    return {
        "GrayLevelNonUniformity": level_uniformity * total[..., 0],
        "GrayLevelNonUniformityNormalized": level_uniformity,
        "GrayLevelVariance": _moments(of_level, levels)[2],
        "HighGrayLevelRunEmphasis": emphasis[..., 2, 0],
        "LongRunEmphasis": emphasis[..., 0, 2],
        "LongRunHighGrayLevelEmphasis": emphasis[..., 2, 2],
        "LongRunLowGrayLevelEmphasis": emphasis[..., 1, 2],
        "LowGrayLevelRunEmphasis": emphasis[..., 1, 0],
        "RunEntropy": entropy(counts.reshape(*counts.shape[:-2], len(levels) * len(sizes)) / total),
        "RunLengthNonUniformity": size_uniformity * total[..., 0],
        "RunLengthNonUniformityNormalized": size_uniformity,
        "RunPercentage": 1 / emphasis[..., 0, 3],
        "RunVariance": _moments(of_size, sizes)[2],
        "ShortRunEmphasis": emphasis[..., 0, 1],
        "ShortRunHighGrayLevelEmphasis": emphasis[..., 2, 1],
        "ShortRunLowGrayLevelEmphasis": emphasis[..., 1, 1],
    }


def grey_tones(counts: np.ndarray, differences: np.ndarray, levels: np.ndarray) -> Statistics:
    """Of each level's number of voxels, and their summed difference from their neighbours."""
    size, count, total = counts.sum(), len(levels), differences.sum()
    shares = counts / size
    weighed, placed = shares * differences, shares * levels
    apart, both = np.abs(levels[:, None] - levels, dtype=float), shares[:, None] + shares
    squared, fineness, spread = apart * apart, weighed.sum(), np.abs(placed[:, None] - placed).sum()
    return {
        "Busyness": fineness / spread if spread else 0,
        "Coarseness": 1 / fineness if fineness else 1e6,
        "Complexity": 2 * weighed @ (apart / both).sum(1) / size,
        "Contrast": shares @ squared @ shares * total / size / max(count * (count - 1), 1),
        "Strength": np.vdot(both, squared) / total if total else 0,
    }
