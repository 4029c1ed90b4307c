"""Around a run: removes what would look current and is not, and notices published files that have gone."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from nodulelab.networks.outcome import HISTORY, SCORES, SUMMARY, WEIGHTS
from nodulelab.planning.plan import Plan
from nodulelab.planning.study import Study
from nodulelab.sampling.folds import Fold
from nodulelab.storage.files import read_json
from nodulelab.storage.layout import EVALUATION, CohortFiles, StudyFiles
from nodulelab.storage.ownership import SharedFolder

FOLD = "r[0-9]*f*[0-9]"
WORKING_FILES = (
    *(
        f"classifiers/*/{name}"
        for name in (
            "scores.parquet",
            "search.parquet",
            "final_scores.parquet",
            "kept.parquet",
            "fits.skops",
            "final.skops",
        )
    ),
    *(f"networks/*/{FOLD}/{name}" for name in (SCORES, HISTORY, SUMMARY, WEIGHTS)),
    *(f"embeddings/*/{FOLD}.parquet", f"features/{FOLD}.parquet"),
)


def _remove(paths: Iterable[Path]) -> None:
    """And their folders, as far as nothing else is in them."""
    for path in paths:
        path.unlink(missing_ok=True)
        with suppress(OSError):
            for folder in path.parents[:2]:
                folder.rmdir()


def _surplus_shards(files: CohortFiles, shards: range) -> list[Path]:
    number = "[0-9]*"
    kinds = [files.features("*", "*", number), files.features_of_copies("*", "*", number)]
    kinds += [files.repeats("*", "*", number), files.crops("*", number), files.channels("*", "*", number)]
    found = (path for kind in kinds for path in Path().glob(str(kind)))
    return [path for path in found if path.stem.isdigit() and int(path.stem) not in shards]


def _of_dropped_methods(study: Study) -> list[Path]:
    """What the study no longer asks for, once it belongs to an earlier split. Until then it may be asked for again."""
    files = StudyFiles.named(study.name)
    listed = files.folder / "folds.json"
    by_site = study.split.scheme == "by_column" and listed.exists()
    folds = [Fold(*pair) for pair in read_json(listed)] if by_site else study.split.known_folds
    wanted = {files.classifier(name).folder for name in study.models}
    wanted |= {files.network(name, fold) for name in study.variants for fold in folds}
    wanted |= {files.embedding(name, fold) for name in study.networks for fold in folds} | set(
        map(files.features, folds)
    )
    found = (path for pattern in WORKING_FILES for path in files.folder.glob(pattern))
    split_at = files.path("samples").stat().st_mtime_ns if files.path("samples").exists() else 0
    return [path for path in found if not wanted & {path, path.parent} and path.stat().st_mtime_ns < split_at]


def remove_outdated(plan: Plan) -> None:
    for name, shards in plan.shards.items():
        _remove(_surplus_shards(CohortFiles.named(name), shards))
    for study in plan.studies.values():
        files = StudyFiles.named(study.name)
        _remove(_of_dropped_methods(study))
        if not study.export:
            SharedFolder(files.folder / "models").withdraw()
            files.exported.unlink(missing_ok=True)
        if not study.external:
            _remove(
                path
                for table in ("selection", "predictions", "features", *EVALUATION)
                if (path := files.external.path(table)).exists()
            )


def notice_removed_files(plan: Plan) -> None:
    """Snakemake watches one file of each job that publishes a folder. Without that file, the job runs again."""
    for name in plan.studies:
        files = StudyFiles.named(name)
        reported = dict.fromkeys(["figures", "tables", "submission"], files.headline)
        for folder, watched in {"models": files.exported, **reported}.items():
            if SharedFolder(files.folder / folder).lacks_a_file():
                watched.unlink(missing_ok=True)
