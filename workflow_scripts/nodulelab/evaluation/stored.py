"""Reads what a study's jobs wrote as each model's outcomes."""

import pandas as pd

from nodulelab.evaluation.existing import existing_outcomes
from nodulelab.evaluation.outcomes import Outcomes, Scored, Unscored, by_fold
from nodulelab.evaluation.settings import ACQUISITION, SIZE
from nodulelab.evaluation.stacking import stack_folds
from nodulelab.guards.errors import InputError
from nodulelab.networks.outcome import SCORES, Outcome, best_variant
from nodulelab.planning.study import Study
from nodulelab.sampling.folds import Fold
from nodulelab.storage.layout import StudyFiles

LACKING = {SIZE: "sizes are not known for both classes", ACQUISITION: "scanner, site and slice thickness do not vary"}


def _network(study: Study, files: StudyFiles, variants: list[str], fold: Fold) -> Scored | Unscored:
    """The variant that validated best in the fold speaks for the network."""
    folders = {name: files.network(study.trained_as(name), fold) for name in variants}
    outcomes = {name: Outcome.read(folder) for name, folder in folders.items()}
    if name := best_variant(outcomes):
        return Scored(pd.read_parquet(folders[name] / SCORES), {"variant": name})
    return Unscored(f"it diverged in fold {fold.name}: {outcomes[variants[0]].diverged}")


def trainings(study: Study) -> list[Outcome]:
    files, trained = StudyFiles.named(study.name), dict.fromkeys(map(study.trained_as, study.variants))
    return [Outcome.read(files.network(name, fold)) for fold in files.folds for name in trained]


def stored_outcomes(study: Study) -> dict[str, Outcomes]:
    """Stacks, networks and classifiers, in that order."""
    if len({outcome.device for outcome in trainings(study)}) > 1:
        raise InputError(
            f"Some networks of the study {study.name} were trained on a GPU and others on the CPU, which round "
            "differently. Train them all on this machine's device: add `--forcerun train_fold`."
        )
    files = StudyFiles.named(study.name)
    folds = files.folds
    models: dict[str, Outcomes] = {
        name: {fold: _network(study, files, variants, fold) for fold in folds}
        for name, variants in study.network_models.items()
    }
    for name in study.models:
        lacking = LACKING.get(name, "its features lack masks, sizes or a trained network")
        models[name] = by_fold(files.classifier(name).read("scores"), folds, lacking)
    stacks = {name: stack_folds({each: models[each] for each in members}) for name, members in study.stacks.items()}
    return stacks | models | existing_outcomes(study, files)
