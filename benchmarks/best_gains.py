"""The figures of docs/best.md that span studies: `python -m benchmarks.best_gains RESULTS... DIAGNOSES.xls`.

RESULTS are the results folders of benchmarks/best.yaml and benchmarks/papers.yaml.
"""

import sys
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from nodulelab.evaluation.evaluate import evaluate

# Each study of the best preset, with the study and model of the paper's method on the same nodules.
PAIRS = {
    "best_candidates": ("a", "svm_rbf"),
    "best_ratings": ("b_on_folds", "multichannel"),
    "best_consensus": ("b_on_folds", "multichannel"),
}
# TCIA's codes: benign, primary lung cancer, metastasis. 0 is unknown.
MALIGNANT = {1: 0, 2: 1, 3: 1}


def predictions(folders: list[Path], study: str, model: str) -> pd.DataFrame:
    path = next(path for folder in folders if (path := folder / "studies" / study / "predictions.parquet").exists())
    table = pd.read_parquet(path)
    return table[table["model"] == model]


def show(title: str, tables: Mapping[str, pd.DataFrame]) -> None:
    """Each table's AUC, and their paired difference."""
    rows = pd.concat([table.assign(model=name) for name, table in tables.items()], ignore_index=True)
    found = evaluate(rows, None, 0.5, 0, {})
    print(title, found["metrics"].query("metric == 'auc'"), found["comparisons"], sep="\n")


def main(folders: list[Path], diagnoses: Path) -> None:
    for study, (other, model) in PAIRS.items():
        ours = predictions(folders, study, "best")
        theirs = ours.drop(columns="score").merge(
            predictions(folders, other, model)[["nodule_id", "score"]], validate="1:1"
        )
        assert len(theirs) == len(ours)
        show(study, {"best": ours, model: theirs})

    sheet = pd.read_excel(diagnoses)
    labels = pd.to_numeric(sheet.iloc[:, 1], errors="coerce").map(MALIGNANT).set_axis(sheet.iloc[:, 0]).dropna()
    tables = {}
    for model in ("best", "size"):
        highest = predictions(folders, "best_ratings", model).groupby("patient_id")["score"].max()
        rows = pd.DataFrame({"score": highest, "label": labels}).dropna().astype({"label": int})
        tables[model] = rows.rename_axis("patient_id").reset_index().assign(repeat=0, fold=0, predicted=0)
    show("Diagnoses, by each patient's highest score", tables)


if __name__ == "__main__":
    main([Path(folder) for folder in sys.argv[1:-1]], Path(sys.argv[-1]))
