"""`best` against TCIA's diagnoses: `python -m benchmarks.diagnoses results/studies/best_ratings DIAGNOSES.xls`."""

import sys
from pathlib import Path

import pandas as pd

from nodulelab.evaluation.evaluate import evaluate
from nodulelab.storage.layout import StudyFiles

# TCIA's codes: benign, primary lung cancer, metastasis. 0 is unknown.
MALIGNANT = {1: 0, 2: 1, 3: 1}


def main(study: StudyFiles, diagnoses: Path) -> None:
    """Each patient gets the highest score of their nodules."""
    sheet = pd.read_excel(diagnoses)
    labels = pd.to_numeric(sheet.iloc[:, 1], errors="coerce").map(MALIGNANT).set_axis(sheet.iloc[:, 0]).dropna()
    scores = study.predictions.query("model in ('best', 'size')")
    rows = scores.groupby(["model", "patient_id"], as_index=False)["score"].max()
    rows = rows.assign(label=rows["patient_id"].map(labels), nodule_id=rows["patient_id"]).dropna()
    rows = rows.assign(repeat=0, fold=0, predicted=0)
    found = evaluate(rows.astype({"label": int}).reset_index(drop=True), None, 0.5, 0, {})
    print(rows.groupby("model")["label"].agg(["size", "sum"]))
    print(found["metrics"].query("metric == 'auc'"), found["comparisons"].iloc[:, :6], sep="\n")


if __name__ == "__main__":
    main(StudyFiles(Path(sys.argv[1])), Path(sys.argv[2]))
