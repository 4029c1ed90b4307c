import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.linalg import hadamard
from sklearn.linear_model import ElasticNet

from nodulelab.guards.errors import InputError
from nodulelab.steps.chain import fit_chains
from nodulelab.steps.relevance import anova_p_values, mrmr_order, rank_p_values
from nodulelab.steps.settings import step, step_grid
from nodulelab.steps.stability import icc
from nodulelab.steps.statistics import explained, unit_columns
from nodulelab.steps.training import Rows

pytestmark = pytest.mark.filterwarnings("error")
# Shrout and Fleiss 1979, table 2: six targets and four judges. They give ICC(2,1) = 0.29.
JUDGES = np.array([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]], float)
MEASURED = np.array(
    [
        [1.2, 2.3, 0.7, 1.9, 4.1, 6.5, 3.2, 0.1, -0.6, 0.4, 0.9, -0.2],
        [10, 12, 9, 15, 11, 10.5, 13, 20, 26, 17, 23, 30],
        [-3, -1.5, -2.2, -0.4, 2, 5.5, 0.3, 1, 1.4, 0.2, 2.1, 0.8],
    ]
).T
SITES = list("aaaabbbccccc")
# neuroCombat 0.2.12 with its defaults, on MEASURED and SITES. It stops iterating at a change of 1e-4.
HARMONISED = np.array(
    [
        [1.51346, 2.82714, 0.91633, 2.34944, 1.55887, 2.99119, 1.02175, 1.61326, 0.75008, 1.98319, 2.59975, 1.24332],
        [14.3261, 16.7154, 13.1315, 20.2993, 15.4249, 15.0552, 16.9035, 14.1872, 18.9588, 11.8014, 16.5730, 22.1399],
        [-1.13676, 0.65458, -0.18138, 1.96824, 0.20588, 2.28343, -0.80321, 0.39698, 0.91957, -0.64821, 1.8341, 0.13568],
    ]
).T


def fitted(given, features, labels=None, sites=None, repeats=None):
    steps, rows = [step(given)], Rows(pd.DataFrame({"site": sites}, range(len(features))), repeats)
    labels = np.arange(len(features)) % 2 if labels is None else labels
    return fit_chains(steps, step_grid(steps), features, labels, rows)[0]


def kept(*arguments, **named):
    return fitted(*arguments, **named).kept.tolist()


def combat(features, sites):
    return fitted({"step": "combat", "batch": "site"}, features, sites=sites)


def at(sites):
    return pd.DataFrame({"site": sites})


def related(classes):
    # The legacy generator, whose stream numpy never changes.
    rng, labels = np.random.RandomState(classes), np.arange(60) % classes + (classes > 2)
    factors = rng.normal(size=(60, 6)) + 0.5 * labels[:, None] * rng.normal(size=6)
    return factors @ rng.normal(size=(6, 30)) + 2 * rng.normal(size=(60, 30)), labels


def test_icc_is_shrout_and_fleiss_s_on_any_scale():
    assert icc(np.stack([JUDGES, JUDGES * -1e-9, JUDGES + 1e9], 2)) == pytest.approx([0.2898] * 3, abs=1e-4)


def test_icc_ignores_lone_and_absent_outlines():
    padded = np.full((8, 5, 1), np.nan)
    padded[:6, :4, 0], padded[6, 0] = JUDGES, 100
    assert icc(padded) == pytest.approx(0.2898, abs=1e-4)


def test_icc_with_unequal_outlines_recovers_the_true_share():
    rng = np.random.default_rng(0)
    offsets = np.array([-1.5, -0.5, 0.5, 1.5])[:, None] / np.sqrt(5 / 3)
    repeats = 2 * rng.normal(size=(300, 1, 40)) + offsets + rng.normal(size=(300, 4, 40))
    repeats[rng.random(repeats.shape) < 0.35] = np.nan
    # The variances of nodules, outlines and error are 4, 1 and 1.
    assert icc(repeats).mean() == pytest.approx(4 / 6, abs=0.015)


def test_stability_passes_unmeasured_features_and_drops_constant_ones():
    same = np.repeat(JUDGES[:, :1], 4, 1)
    repeats = np.stack([JUDGES, same, same * np.nan, same * 0 + 0.1], 2)
    assert kept("stability", repeats[:, 1], repeats=repeats) == [1, 2]
    assert kept({"step": "stability", "min_icc": 0.28}, repeats[:, 1], repeats=repeats) == [0, 1, 2]
    with pytest.raises(InputError, match=r"stability .* min_icc = 0.75: the highest ICC is 0.289"):
        kept("stability", JUDGES[:, :1], repeats=JUDGES[:, :, None])


@pytest.mark.parametrize("method", ["spearman", "pearson"])
def test_correlation_keeps_no_close_pair_and_drops_nothing_without_one(method):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(40, 5)) @ rng.normal(size=(5, 600)) + rng.normal(size=(40, 600)) * 0.3
    found = kept({"step": "correlation", "method": method}, features)
    correlations = stats.spearmanr(features)[0] if method == "spearman" else np.corrcoef(features.T)
    # A correlation of ranks can be exactly 0.9, which is allowed.
    close = np.abs(correlations).round(10) > 0.9
    assert close[np.ix_(found, found)].sum() == len(found)
    assert close[found].any(0).all()


def test_correlation_prefers_a_radius_to_its_volume():
    radius = np.random.default_rng(0).lognormal(size=50)
    assert kept("correlation", np.column_stack([radius**3, np.ones(50), radius, -radius])) == [2]


@pytest.mark.parametrize("classes", [2, 5])
def test_univariate_tests_agree_with_scipy(classes):
    features, labels = related(classes)
    features = features.round()
    groups = [features[labels == label] for label in np.unique(labels)]
    ranks, anova = stats.kruskal(*groups).pvalue, stats.f_oneway(*groups).pvalue
    assert rank_p_values(explained(unit_columns(stats.rankdata(features, axis=0)), labels), labels) == pytest.approx(
        ranks
    )
    assert anova_p_values(explained(unit_columns(features), labels), labels) == pytest.approx(anova)
    assert kept("univariate", features, labels) == sorted(ranks.argsort()[:10])
    assert kept({"step": "univariate", "test": "anova", "max_p": 0.05}, features, labels) == [
        *np.where(anova < 0.05)[0]
    ]
    assert kept({"step": "univariate", "max_p": 0.9, "keep": 2}, features, labels) == sorted(ranks.argsort()[:2])
    assert kept({"step": "univariate", "max_p": 1e-99}, features, labels) == [ranks.argmin()]


@pytest.mark.parametrize(("classes", "order"), [(2, [9, 27, 5, 21, 17, 0, 14, 29]), (5, [1, 0, 19, 4, 9, 22, 23, 16])])
def test_mrmr_agrees_with_mrmr_selection(classes, order):
    """The orders are those of `mrmr_base` in mrmr-selection 0.2.8, given F statistics and Pearson's correlations."""
    features, labels = related(classes)
    assert mrmr_order(features, labels, 8) == order
    assert kept({"step": "mrmr", "keep": 3}, features, labels) == sorted(order[:3])


def test_mrmr_takes_no_copy():
    features, labels = related(2)
    assert kept("mrmr", features[:, [9, 9, 27]], labels) == [0, 2]


@pytest.mark.parametrize("name", ["lasso", "elastic_net"])
def test_the_penalty_is_a_threshold_on_uncorrelated_features(name):
    """There, a feature has weight exactly if its correlation with the label exceeds that share of the largest."""
    features = hadamard(32)[:, [1, 2, 4, 8, 16]].astype(float)
    labels = (features @ [3, 2, 2, 1, 1] > 0).astype(int)
    shares = np.abs(features.T @ labels) / np.abs(features.T @ labels).max()
    assert shares == pytest.approx([1, 0.6, 0.6, 0.2, 0.2])
    for penalty, count in ((0.999, 1), (0.61, 1), (0.59, 3), (0.21, 3), (0.19, 5)):
        assert kept({"step": name, "penalty": penalty}, features, labels) == list(range(count))
    assert kept({"step": name, "keep": 3}, features, labels) == [0, 1, 2]
    assert kept({"step": name, "keep": 1, "penalty": 0.1}, features, labels) == [0]


@pytest.mark.parametrize("l1_ratio", [0.2, 1])
def test_the_elastic_net_agrees_with_a_converged_fit(l1_ratio):
    features, labels = related(2)
    values, target = stats.zscore(features), stats.zscore(labels)
    alpha = 0.2 * np.abs(values.T @ target).max() / 60 / l1_ratio
    weights = ElasticNet(alpha, l1_ratio=l1_ratio, tol=1e-12, max_iter=100_000).fit(values, target).coef_
    found = kept({"step": "elastic_net", "penalty": 0.2, "l1_ratio": l1_ratio}, features, labels)
    assert found == np.flatnonzero(weights).tolist()


@pytest.mark.parametrize("name", ["univariate", "lasso", "elastic_net", "mrmr"])
def test_selection_finds_what_marks_a_middle_class(name):
    labels, features = np.arange(200) % 5 + 1, np.random.default_rng(0).normal(size=(200, 50))
    features[:, 7] += 3 * (labels == 3)
    features[:, 20] += labels
    assert kept({"step": name, "keep": 2}, features, labels) == [7, 20]


def test_combat_agrees_with_neurocombat():
    np.testing.assert_allclose(combat(MEASURED, SITES).transform(MEASURED, at(SITES)), HARMONISED, atol=5e-4)


def test_combat_passes_by_categories_and_rare_missing_or_new_batches():
    sites = [*SITES, "rare", "rare", None]
    measured = np.vstack([MEASURED, np.full((3, 3), 50)])
    by_site = np.unique([*SITES, "a", "a", "a"], return_inverse=True)[1]
    features = np.column_stack([measured, np.zeros(15), np.arange(15) % 2, by_site])
    chain = combat(features, sites)
    result = chain.transform(features, at(sites))
    np.testing.assert_allclose(result[:12, :3], HARMONISED, atol=5e-4)
    np.testing.assert_array_equal(result[:, 3:], features[:, 3:])
    np.testing.assert_array_equal(result[12:], features[12:])
    np.testing.assert_array_equal(chain.transform(features[:1], at(["new"])), features[:1])
    assert chain.unseen(at(["A", "rare", "New", None])).tolist() == [
        "",
        "not harmonised: site 'rare' was absent or rare in training",
        "not harmonised: site 'new' was absent or rare in training",
        "not harmonised: site is missing",
    ]


def test_a_numbered_batch_is_the_same_as_text():
    numbers = [float(ord(site) - 96) for site in SITES]
    result = combat(MEASURED, numbers).transform(MEASURED, at([f"{number:g}" for number in numbers]))
    np.testing.assert_allclose(result, HARMONISED, atol=5e-4)


def test_combat_with_one_batch_or_one_feature():
    for sites in (["a"] * 12, [None] * 12):
        np.testing.assert_array_equal(combat(MEASURED, sites).transform(MEASURED, at(sites)), MEASURED)
    result = combat(MEASURED[:, :1], SITES).transform(MEASURED[:, :1], at(SITES))
    by_site = pd.Series(result[:, 0]).groupby(SITES)
    assert by_site.mean().tolist() == pytest.approx([MEASURED[:, 0].mean()] * 3)
    assert np.ptp(by_site.std().to_numpy()) < 1e-9
