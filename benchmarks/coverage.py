"""Prints the tables of docs/evaluation.md: `python -m benchmarks.coverage PART`, in the jobs' environment."""

import argparse
import time
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from benchmarks.common import header, row
from benchmarks.coverage_cells import CELLS, SPREAD_CELLS, Cell, simulate, studies
from benchmarks.coverage_real import draws, lidc_cohort, published_table
from benchmarks.coverage_study import LEARNERS, Study, fit_study, judge, summary
from nodulelab.classifiers.search import fit_nested
from nodulelab.sampling.splits import repeats_for

MEASURES = ("Studies", "True AUC", "Bias", "Coverage", "Without overlap", "p < 0.05", "Slope, new", "Slope, own")
SHAPE = ("Patients", "Features", "Signal", "Nodules")


def _measures(fitted: Iterable[Study]) -> list[str]:
    """Each figure, with its standard error from the number of studies."""
    judged = [judge(study, number) for number, study in enumerate(fitted)]
    found = summary(judged)
    slopes = [f"{found[name]:.2f}" if found["truth"] > 0.55 else "" for name in ("slope", "own_slope")]
    return [
        str(len(judged)),
        f"{found['truth']:.2f}",
        f"{found['bias']:+.3f} ± {found['bias_error']:.3f}",
        f"{100 * found['coverage']:.1f}%",
        f"{100 * found['plain_coverage']:.1f}%",
        "" if np.isnan(found["alarms"]) else f"{100 * found['alarms']:.1f}%",
        *slopes,
    ]


def simulated(options: argparse.Namespace) -> None:
    header(*SHAPE, "Learner", "Split", *MEASURES)
    for cell in [CELLS[number] for number in options.cells] if options.cells else CELLS:
        split = f"{cell.scheme}, {cell.repeats or 'default'}"
        row(*cell[:5], split, *_measures(studies(cell, options.studies or cell.studies, options.seed)))


def spread(options: argparse.Namespace) -> None:
    """The standard deviation of the reported AUC over seeds: the root mean square over several cohorts."""
    header(*SHAPE, "Repeats", "Spread with one repeat", "With the default")
    rng, ridge = np.random.default_rng(options.seed), LEARNERS["ridge"]
    for cell in SPREAD_CELLS:
        cohorts = [simulate(cell, cell.patients, rng, "a") for _ in range(options.studies or 4)]
        spreads = []
        for split in ({"repeats": 1}, {}):
            areas = [
                [judge(fit_study(cohort, None, ridge, seed, **split), 0)["value"].iloc[0] for seed in range(6)]
                for cohort in cohorts
            ]
            spreads.append(f"{np.sqrt(np.var(areas, axis=1, ddof=1).mean()):.3f}")
        row(*cell[:4], round(np.median([repeats_for(cohort.nodules) for cohort in cohorts])), *spreads)


def lidc(options: argparse.Namespace) -> None:
    header("Learner", "Repeats", *MEASURES)
    cohort, split = lidc_cohort(options.data), {"repeats": options.repeats} if options.repeats else {}
    for name in options.learners:
        fitted = draws(cohort, LEARNERS[name], options.studies or 30, options.seed, **split)
        row(name, options.repeats or "default", *_measures(fitted))


def network(options: argparse.Namespace) -> None:
    # PyTorch takes seconds to import, and no other part needs it.
    from benchmarks.coverage_network import network_draws

    header("Learner", "Repeats", *MEASURES)
    row("a small CNN", 1, *_measures(network_draws(options.data, options.studies or 30, options.seed)))


def tables(options: argparse.Namespace) -> None:
    header("Table", "Patients", "Features", "AUC", "Best published pipeline", "Calibration slope")
    published = pd.read_csv(options.data / "radiomics-tables/published.csv", index_col="table")["best_pipeline_auc"]
    published, areas = published[options.tables or published.index], {}
    for name, theirs in published.items():
        cohort = published_table(options.data, name)
        study = fit_study(cohort, None, LEARNERS["ensemble"], options.seed, folds=10, repeats=3)
        found = judge(study, options.seed).iloc[0]
        areas[name] = found["value"]
        ours = "{value:.3f} ({low:.3f} to {high:.3f})".format(**found)
        row(name, *cohort.features[name].shape, ours, f"{theirs:.3f}", f"{found['own_slope']:.2f}")
    signal = published > 0.5
    row(
        "Mean of those with a signal",
        "",
        "",
        f"{pd.Series(areas)[signal].mean():.4f}",
        f"{published[signal].mean():.3f}",
        "",
    )


def cost(options: argparse.Namespace) -> None:
    """All of the ensemble's fits in a default study, the final one included."""
    header("Patients", "Features", "Repeats", "Core-seconds")
    rng, ensemble = np.random.default_rng(options.seed), LEARNERS["ensemble"]
    for patients, features in ((200, 1000), (200, 10_000), (2000, 1000)):
        cohort = simulate(Cell(patients, features, "weak", "one"), patients, rng, "a")
        columns = pd.DataFrame(cohort.features["a"]).add_prefix("x")
        table = pd.concat([cohort.nodules.assign(copy="original", role="train"), columns], axis=1)
        start = time.process_time()
        judge(fit_study(cohort, None, ensemble, options.seed), options.seed)
        fit_nested(table.assign(role="train"), columns.columns, ensemble, options.seed)
        row(patients, features, repeats_for(cohort.nodules), round(time.process_time() - start))


PARTS = {part.__name__: part for part in (simulated, spread, lidc, network, tables, cost)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--data", type=Path, help="the folder of real data, for lidc and tables")
    parser.add_argument("--studies", type=int, help="per row, in place of the part's own number")
    parser.add_argument("--cells", type=int, nargs="+", help="only these rows of simulated, counted from 0")
    parser.add_argument("--learners", choices=LEARNERS, nargs="+", default=["ridge", "ensemble"], help="for lidc")
    parser.add_argument("--repeats", type=int, help="for lidc, in place of the default")
    parser.add_argument("--tables", nargs="+", help="only these rows of tables, by name")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        PARTS[arguments.part](arguments)
