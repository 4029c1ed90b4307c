"""The Results' account of what the leading model relies on, and of how the models were fitted."""

import json
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from nodulelab.evaluation.leader import leading_parts
from nodulelab.evaluation.ranks import is_positive
from nodulelab.evaluation.settings import BASELINES, CHOSEN, THE_REST
from nodulelab.reporting import diagnostics, explanation_figures
from nodulelab.reporting.cases import case_names
from nodulelab.reporting.descriptions import settings_text
from nodulelab.reporting.document import Block, Gallery, Heading, Picture, Table, prose, see
from nodulelab.reporting.pages import number
from nodulelab.reporting.phrases import capital, counted, listing
from nodulelab.reporting.pictures import pictures
from nodulelab.reporting.results import Results

ERRORS_PER_CLASS = 6
SHOWN_FEATURES = 20
SHOWN_BARS = 15


def mean_losses(losses: pd.DataFrame, label: Callable[[str], str]) -> pd.DataFrame:
    """By feature, the mean and the standard deviation over all shuffles of the folds that measured it."""
    groups, folds = losses[losses["features"] != THE_REST].groupby("features"), losses["fold"].nunique()
    table, shuffles = groups["auc_lost"].agg(auc_lost="mean", folds="size"), losses["shuffles"].iloc[0]
    squares = (shuffles - 1) * groups["sd"].agg(lambda sd: (sd**2).sum())
    squares += shuffles * table["folds"] * groups["auc_lost"].var(ddof=0)
    table = table.assign(sd=np.sqrt(squares / (shuffles * table["folds"] - 1)))
    # A feature that one fold alone used comes after those that all did.
    table = table.loc[(table["auc_lost"] * table["folds"]).sort_values(ascending=False).index[:SHOWN_BARS]]
    names = [label(name) + f" ({count}/{folds})" * (count < folds) for name, count in table["folds"].items()]
    return table.assign(name=table.index.map(label)).set_axis(names)


def _importance(results: Results) -> Iterator[Block]:
    families, singles = results.tables["importance"], results.tables["feature_importance"]
    if singles.empty:
        return
    words, model = results.words, singles["model"].iloc[0]
    by_feature, partial_list = mean_losses(singles, words.feature), THE_REST in set(singles["features"])
    tables = {"": by_feature}
    if partial_list and set(families["features"]) - set(singles["features"]) and families["columns"].median() > 1:
        tables = {"A  Single features": by_feature, "B  Families of features": mean_losses(families, words.feature)}
    if model == results.exported_as:
        role = ", which validated best over all folds," * (model != results.model)
    elif model in leading_parts(results.study, results.choices):
        role = ", a part of the leading model,"
    else:
        role = ", which is not the leading model,"
    tops = [
        listing(f"{row.name} ({number(row.auc_lost)}, SD {number(row.sd)})" for row in table[:3].itertuples())
        for table in tables.values()
    ]
    yield Heading("explanation", "Feature importance")
    yield prose(
        f"{capital(words.the_model(model))}{role} lost the most test AUC when these features were shuffled: {tops[0]} "
        f"({see('importance')}).",
        f"Among whole families of features, they were {tops[-1]}." * (len(tops) > 1),
    )
    note = (
        "The test AUC that is lost when a feature is shuffled: the mean and standard deviation (SD) over "
        f"{singles['shuffles'].iloc[0]} shuffles{' in each fold' * (singles['fold'].nunique() > 1)}, for at most "
        f"{SHOWN_BARS} features."
        + " Only those that followed the class most closely in training were shuffled singly." * partial_list
        + " In brackets is the number of folds that measured it." * (list(by_feature.index) != list(by_feature["name"]))
        + " Features that stand in for each other all look unimportant."
    )
    title = f"Feature importance in {words.the_model(model)}"
    yield Picture("importance", title, note, partial(explanation_figures.importance, tables), main=True)


def _saliency(results: Results) -> Iterator[Block]:
    table, words = results.tables["saliency"], results.words
    if table.empty:
        return
    names, first_positive = case_names(results.cases[results.study.cohort]), 1 if len(words.classes) == 2 else 4
    cases = [
        {key: case[key] for key in ("image", "attribution")}
        | {
            "title": f"{names[case['nodule_id']]}, scored {case['score']:.2f}\n{words.classes[case['label']][:28]}",
            "wrong": (case["label"] >= first_positive) != (case["predicted"] >= first_positive),
        }
        for case in table.to_dict("records")
    ]
    network = f"the network “{words.model(table['network'].iloc[0])}”"
    yield Heading("maps", "Saliency")
    yield prose(f"{see('saliency')} shows what drove the score of {network} in its surest right and wrong decisions.")
    note = (
        "Above, the axial plane of a test nodule as the network saw it, with its reference class and its probability "
        f"of being “{words.positive}”. Below, integrated gradients from a blank image, summed over the channels, "
        "smoothed, and scaled for each case. A map shows which pixels moved the score, not that they did so for a "
        "sound reason."
    )
    yield Picture("saliency", f"Saliency maps of {network}", note, partial(explanation_figures.saliency, cases), True)


def _kept(results: Results) -> Iterator[Table]:
    kept = results.tables["kept"]
    for model, rows in kept[kept["kept"] > 0].groupby("model", sort=False) if len(kept) else ():
        several = results.several_fits
        cells = [
            [results.words.feature(row["feature"]), f"{row['kept']} of {row['folds']}" if several else "yes"]
            for row in rows[:SHOWN_FEATURES].to_dict("records")
        ]
        offered = counted((kept["model"] == model).sum(), "feature")
        note = f"{'Each fold selects anew. ' * several}Of {offered}, {len(rows):,} were {'ever ' * several}kept"
        note += f"; these are the first {len(cells)}." if len(cells) < len(rows) else "."
        title = f"Features that the steps of {results.words.the_model(str(model))} kept"
        yield Table(f"kept_{model}", title, ["Feature", "Folds that kept it" if several else "Kept"], cells, note)


def _tuned(results: Results) -> Table:
    """Each model's AUC on the patients that tuned it, and the settings that were chosen most often."""
    searches, rows = results.tables["searches"], []
    for name in (name for name in results.own_models if name not in BASELINES):
        own = searches[searches["model"] == name] if len(searches) else searches
        chosen, settings = own["settings"][own["chosen"]].value_counts() if len(own) else pd.Series(), ""
        if len(own) and own["settings"].nunique() > 1:
            tried, best = list(map(json.loads, own["settings"].unique())), json.loads(chosen.index[0])
            settings = settings_text({key: best[key] for key in best if any(each[key] != best[key] for each in tried)})
            settings += f" ({chosen.iloc[0]} of {chosen.sum()} folds)" * int(chosen.sum() > 1)
        fits = list(results.choices["models"][name]["folds"].values())
        if "weights" in fits[0]:
            weights = pd.DataFrame([fit["weights"] for fit in fits]).mean()
            settings = f"Mean weights: {', '.join(f'{key} {value:.2f}' for key, value in weights.items())}"
        elif len(results.study.networks.get(name, ())) > 1:
            settings = pd.Series([fit["variant"] for fit in fits]).mode()[0]
        area = number(results.choices["models"][name]["validation_auc"])
        rows.append([results.words.model(name), settings or "Nothing was searched", area])
    note = "The validation AUC is of the held-out scores on which settings were chosen, and so may be optimistic."
    return Table(
        "tuning", "Settings that were chosen", ["Model", "Choice", "Validation AUC"], rows, note, text_columns=2
    )


def _diagnostics(results: Results) -> Iterator[Picture]:
    tables, areas = results.tables, results.areas()
    swept = results.study.variants.keys() - results.study.networks.keys()
    if len(variants := [name for name in areas.index if name in swept]) > 1:
        validation = {name: results.choices["models"][name]["validation_auc"] for name in variants}
        note = "Each variant's test AUC with its 95% confidence interval, and its validation AUC as a cross."
        yield Picture(
            "sweeps", "Sweeps of the networks", note, partial(diagnostics.sweeps, areas.loc[variants], validation)
        )
    if curves := diagnostics.search_curves(tables["searches"]):
        note = (
            "AUC along one setting, with the others at their best; means over folds. Solid: held-out patients. Dashed: "
            "training patients."
        )
        yield Picture(
            "validation_curves",
            "Sweeps of the classifiers' settings",
            note,
            partial(diagnostics.validation_curves, curves),
        )
    if len(tables["histories"]):
        note = "One line for each fold. Solid: validation patients. Dashed: training patients."
        yield Picture("training", "Training: loss by epoch", note, partial(diagnostics.training, tables["histories"]))
    if len(tables["tsne"]):
        note = "t-SNE of the last hidden layer for the first fold's test nodules, in two and three dimensions."
        yield Picture("tsne", "Embeddings", note, partial(diagnostics.tsne, tables["tsne"], results.words.classes))


def fitting(results: Results) -> Iterator[Block]:
    kept, figures = list(_kept(results)), list(_diagnostics(results))
    winners = pd.Series(results.choices["winner_by_fold"]).value_counts()
    won = listing(f"“{results.words.model(str(name))}” in {count}" for name, count in winners.items())
    yield Heading("fitting", "Fitting")
    yield prose(
        f"{see('tuning')} gives the settings that were chosen without the test patients.",
        f"Of {counted(winners.sum(), 'fold')}, the model chosen was {won}." * (results.model == CHOSEN),
        f"The selected features are in {see(*(table.key for table in kept))}." * bool(kept),
        f"For how the fitting went, see {see(*(figure.key for figure in figures))}." * bool(figures),
    )
    yield from (_tuned(results), *kept)
    yield from figures


def _errors(results: Results) -> Iterator[Block]:
    rows, words = results.tables["predictions"].query("model == @results.model"), results.words
    positive = is_positive(rows)
    wrong = rows.assign(miss=(rows["score"] - positive).abs(), positive=positive)[rows["predicted"] != rows["label"]]
    worst = wrong.sort_values("miss", ascending=False).drop_duplicates("nodule_id").groupby("positive")
    shown = worst.head(ERRORS_PER_CLASS).sort_values("positive", kind="stable").set_index("nodule_id")
    captions = [f"{words.classes[row['label']]}, scored {row['score']:.3f}" for row in shown.to_dict("records")]
    if found := pictures(pd.Series(captions, shown.index, dtype=str), results.tables["locations"], results.memo):
        yield Gallery(
            f"Most confident errors of {words.the_model(results.model)}",
            found,
            case_names(results.cases[results.study.cohort]),
        )


def explanation(results: Results) -> Iterator[Block]:
    yield from (*_importance(results), *_saliency(results), *_errors(results))
