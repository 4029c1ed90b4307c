import pandas as pd

from nodulelab.classifiers.settings import classifier
from nodulelab.classifiers.storage import load_learners
from nodulelab.evaluation.importance import importance
from nodulelab.features.sets import StoredFeatures
from nodulelab.features.settings import Inputs
from nodulelab.runtime.job import job
from nodulelab.storage.files import write_table
from nodulelab.storage.layout import StudyFiles

with job(snakemake):
    params, files = snakemake.params, StudyFiles.named(snakemake.wildcards.study)
    choices, losses = files.choices, []
    scored = choices["models"]
    if candidates := [name for name in params.models if name in scored]:
        model = max(
            candidates,
            key=lambda name: (
                name == choices["put_forward"],
                len(params.inputs[name]["names"]),
                scored[name]["validation_auc"],
            ),
        )
        features = StoredFeatures(Inputs(**params.inputs[model]))
        settings = classifier(params.models[model])
        learners = load_learners(files.classifier(model).fits, settings)
        for fold in (fold for fold in files.folds if fold.name in learners):
            table = features.table(fold)[0]
            batches = features.cohort_columns(table, settings.needed_columns)
            losses.append(
                importance(learners[fold.name], table, params.seed, batches).assign(model=model, fold=fold.name)
            )
    write_table(pd.concat(losses or [pd.DataFrame()], ignore_index=True), snakemake.output.importance, params.leaks)
