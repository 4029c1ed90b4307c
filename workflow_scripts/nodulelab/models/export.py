"""Writes a study's models, each with its card."""

import shutil

from nodulelab.classifiers.settings import ALL_PATIENTS
from nodulelab.evaluation.settings import ACQUISITION
from nodulelab.models.assembly import FinishedStudy
from nodulelab.models.manifest import MANIFEST
from nodulelab.models.model import Model
from nodulelab.planning.study import Study
from nodulelab.reporting.pages import render
from nodulelab.runtime.job import log
from nodulelab.storage.files import file_digest, write_json
from nodulelab.storage.ownership import SharedFolder


def export_models(study: Study) -> None:
    finished = FinishedStudy(study)
    files, nodules = finished.files, finished.nodules
    wanted = dict.fromkeys([finished.choices["put_forward"], *study.named_models])
    # How scans were made is a check on the cohort, and no way to score patients.
    names = [name for name in wanted if name in finished.choices["models"] and name != ACQUISITION]
    classes = ", ".join(f"{n:,} of class {label}" for label, n in nodules["label"].value_counts().sort_index().items())
    staged, metrics = files.staged("models"), files.metrics
    shutil.rmtree(staged, ignore_errors=True)
    staged.mkdir(parents=True)
    for name in names:
        model = Model.fit(name, finished)
        model.save(staged / name)
        card = render(
            "model_card.md",
            **dict(model.manifest),
            one_fit=ALL_PATIENTS in model.manifest.folds,
            fitted_as=finished.fitted_as(name),
            users_code=sorted({method.name for method in model.manifest.methods if method.runs_users_code}),
            takes_images=model.manifest.takes_images,
            counts={"nodules": len(nodules), "patients": nodules["patient_id"].nunique(), "classes": classes},
            metrics=metrics[metrics["model"] == name].to_dict("records"),
        )
        (staged / name / "README.md").write_text(card, encoding="utf-8")
    for path in SharedFolder(files.folder / "models").publish(staged):
        log.warning("A file of yours was in the way, and is now %s.", path)
    shutil.rmtree(staged)
    # With the checksums, so that whatever depends on this file follows the models themselves.
    write_json(files.exported, {name: file_digest(files.model(name) / MANIFEST) for name in names})
