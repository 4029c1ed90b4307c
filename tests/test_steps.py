import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import skops.io
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from nodulelab.guards.errors import InputError
from nodulelab.steps import relevance, stability
from nodulelab.steps.chain import Chain, fit_chains, kept_table, label_free_problems
from nodulelab.steps.settings import AnyStep, step, step_grid
from nodulelab.steps.training import Rows

COMBAT = {"step": "combat", "batch": "Site"}
EVERY = [
    *("stability", COMBAT, "correlation"),
    *({"step": "univariate", "keep": 20}, {"step": "elastic_net", "keep": 12}, {"step": "mrmr", "keep": 8}),
    {"step": "lasso", "keep": 4},
]
seeds, classes = st.integers(0, 10_000), st.sampled_from([2, 5])
chains = st.lists(st.sampled_from(EVERY), max_size=4) | st.just(EVERY)


def cohort(seed=0, classes=2, rows=45, width=30):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(rows, 4)) @ rng.normal(size=(4, width)) + rng.normal(size=(rows, width)) * 0.7
    repeats = features[:, None] + rng.normal(size=(rows, 3, width)) * rng.random(width)
    sites = pd.DataFrame({"site": rng.choice(["A", "b", "B", "c", None], rows)})
    return (
        (features - features.mean(0)) / features.std(0),
        np.arange(rows) % classes + (classes > 2),
        Rows(sites, repeats),
    )


def fitted(given, features, labels, rows):
    steps = [step(each) for each in given]
    return fit_chains(steps, step_grid(steps), features, labels, rows)


def test_settings_are_read_as_written_and_survive_a_dump():
    adapter = TypeAdapter(list[AnyStep])
    steps = adapter.validate_python([*EVERY, {"step": "LASSO", "penalty": "1e-1"}])
    assert [each.needed_columns for each in steps[:2]] == [(), ("site",)]
    assert [(each.needs_repeats, each.selects) for each in steps[:3]] == [(True, True), (False, False), (False, True)]
    assert adapter.validate_python([each.dump() for each in steps]) == steps
    assert adapter.validate_json(adapter.dump_json(steps)) == steps


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"step": "laso"}, "Did you mean 'lasso'"),
        ({"keep": 3}, "'step' is missing"),
        ({"step": "combat"}, "batch"),
        ({"step": "mrmr", "keeps": 3}, "Did you mean 'keep'"),
        ({"step": "mrmr", "keep": 0}, "greater than or equal to 1"),
        ({"step": "lasso", "keep": []}, "at least 1 item"),
        ({"step": "stability", "min_icc": 75}, "less than 1"),
    ],
)
def test_bad_settings_are_named(given, message):
    with pytest.raises(ValidationError, match=message):
        TypeAdapter(AnyStep).validate_python(given)


def test_the_grid_has_flat_keys_that_do_not_collide():
    assert step_grid([]) == step_grid([step(COMBAT)]) == [{}]
    assert step_grid([step({"step": "mrmr", "keep": [20, 30]}), step("elastic_net"), step("mrmr")]) == [
        {"mrmr.keep": keep, "elastic_net.l1_ratio": 0.5, "elastic_net.keep": 10, "mrmr_2.keep": 10} for keep in (20, 30)
    ]


def test_settings_import_no_numerical_library():
    modules = "sys, nodulelab.steps.settings, nodulelab.features.clinical_settings"
    script = f"import sys; sys.path = {sys.path!r}; import {modules}; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


@given(seeds, classes, chains)
def test_a_row_is_transformed_alone_as_among_others(seed, classes, given):
    (chain,) = fitted(given, *cohort(seed, classes))
    features, _, rows = cohort(seed + 1, rows=6)
    columns, before = rows.columns.replace("c", "new"), features.copy()
    alone = [chain.transform(features[[row]], columns.iloc[[row]]) for row in range(6)]
    np.testing.assert_array_equal(np.vstack(alone), chain.transform(features, columns))
    np.testing.assert_array_equal(features, before)


@given(seeds, classes, chains)
def test_the_order_of_columns_changes_nothing(seed, classes, given):
    features, labels, rows = cohort(seed, classes)
    order = np.random.default_rng(seed).permutation(features.shape[1])
    (chain,) = fitted(given, features, labels, rows)
    (other,) = fitted(given, features[:, order], labels, Rows(rows.columns, rows.repeats[:, :, order]))
    assert sorted(order[other.kept]) == list(chain.kept)
    shuffled = other.transform(features[:, order], rows.columns)[:, np.argsort(order[other.kept])]
    np.testing.assert_allclose(shuffled, chain.transform(features, rows.columns), atol=1e-7)


@given(seeds, chains)
def test_a_chain_is_stored_with_nothing_trusted(seed, given):
    features, labels, rows = cohort(seed)
    (chain,) = fitted(given, features, labels, rows)
    loaded = Chain.from_state(skops.io.loads(skops.io.dumps(chain.state()), trusted=[]))
    np.testing.assert_array_equal(loaded.transform(features, rows.columns), chain.transform(features, rows.columns))
    assert loaded.unseen(rows.columns).equals(chain.unseen(rows.columns))


def test_the_first_stored_format_stays_readable():
    adjustment = {"column": "site", "batches": ["a"], "scale": np.array([[2.0]]), "shift": np.array([[1.0]])}
    state = {"format": 1, "kept": np.array([1]), "adjustments": [adjustment]}
    result = Chain.from_state(state).transform(np.array([[0, 3], [0, 3]]), pd.DataFrame({"site": ["A", "b"]}))
    assert result.tolist() == [[7], [3]]
    with pytest.raises(InputError, match="later release"):
        Chain.from_state(state | {"format": 2})


def test_a_chain_is_its_steps_one_after_another():
    features, labels, rows = cohort()
    given = [COMBAT, {"step": "univariate", "keep": 12}, "stability", COMBAT, {"step": "mrmr", "keep": 3}]
    (chain,) = fitted(given, features, labels, rows)
    values, repeats = features, rows.repeats
    for each in given:
        (single,) = fitted([each], values, labels, Rows(rows.columns, repeats))
        values, repeats = single.transform(values, rows.columns), repeats[:, :, single.kept]
    np.testing.assert_allclose(chain.transform(features, rows.columns), values)


def test_entries_share_their_beginnings_and_equal_their_lone_fits(monkeypatch):
    given = [
        {"step": "stability", "min_icc": [0.6, 0.9]},
        {"step": "mrmr", "keep": [15, 8]},
        {"step": "elastic_net", "keep": [6, 2], "l1_ratio": [0.3, 1]},
    ]
    steps, data, calls = [step(each) for each in given], cohort(), []
    for module, name in ((stability, "icc"), (relevance, "mrmr_order")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given, real=real, name=name: calls.append(name) or real(*given))
    grid = step_grid(steps)[::-1]
    together = fit_chains(steps, grid, *data)
    assert calls == ["icc", "mrmr_order", "mrmr_order"]
    for entry, chain in zip(grid, together, strict=True):
        assert fit_chains(steps, [entry], *data)[0].kept.tolist() == chain.kept.tolist()


def test_noise_scores_a_half_with_every_step():
    rng, areas = np.random.default_rng(0), []
    for _ in range(4):
        features, labels = rng.normal(size=(400, 1000)), np.arange(400) % 2
        sites, train = pd.DataFrame({"site": rng.choice(["a", "b"], 400)}), np.arange(400) < 80
        rows = Rows(sites, features[:, None] + rng.normal(size=(400, 2, 1000)) * 0.3)
        (chain,) = fitted(EVERY, features[train], labels[train], rows.take(train))
        values = chain.transform(features, sites)
        scores = LogisticRegression().fit(values[train], labels[train]).decision_function(values)
        areas.append([roc_auc_score(labels[part], scores[part]) for part in (train, ~train)])
    seen, unseen = np.mean(areas, 0)
    assert seen > 0.75
    assert unseen == pytest.approx(0.5, abs=0.05)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["univariate", "lasso", "elastic_net", "mrmr"])
def test_a_supervised_step_always_keeps_something(name):
    features, labels, rows = cohort()
    assert len(fitted([name], features, np.ones_like(labels), rows)[0].kept) >= 1
    assert fitted([name], np.zeros((45, 3)), labels, rows)[0].kept.tolist() == [0]
    assert fitted([name], np.column_stack([np.zeros(45), labels]), labels, rows)[0].kept.tolist() == [1]
    assert len(fitted([name], features[:2], labels[:2], rows.take([0, 1]))[0].kept) >= 1


def test_problems_are_named_without_labels():
    features, _, rows = cohort()

    def problems(given, features=features, rows=rows):
        return label_free_problems([step(each) for each in given], features, rows)

    assert problems(EVERY) == problems([]) == []
    noisy = Rows(rows.columns, np.random.default_rng(0).normal(size=rows.repeats.shape))
    (found,) = problems([{"step": "stability", "min_icc": [0.01, 0.8]}, "mrmr", COMBAT], rows=noisy)
    assert "stability leaves no feature at min_icc = 0.8: the highest ICC is 0." in found
    for repeats in (None, rows.repeats * np.nan, rows.repeats[:, :1]):
        assert "several outlines" in problems(["stability"], rows=Rows(rows.columns, repeats))[0]
    assert "max_correlation = 0.9: every feature is constant" in problems(["correlation"], features * 0)[0]
    assert "a column 'scanner'" in problems([{"step": "combat", "batch": "scanner"}])[0]
    assert "only 'a' has" in problems([COMBAT], rows=Rows(rows.columns.assign(site="a")))[0]
    assert "none has" in problems([COMBAT], rows=Rows(rows.columns.assign(site=range(45))))[0]


def test_the_table_of_kept_features():
    table = kept_table([np.array([0, 2]), np.array([2])], ["a", "b", "c"])
    assert table.to_dict("list") == {"feature": list("cab"), "kept": [2, 1, 0], "folds": [2] * 3, "share": [1, 0.5, 0]}
