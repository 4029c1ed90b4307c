"""The stages: one set of names for targets, reruns, resources and the progress display."""

import logging
import sys
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from nodulelab.guards.errors import suggestion


class Stage(NamedTuple):
    purpose: str
    rules: tuple[str, ...]


# In the order in which data flows. Each is also a rule of that name, which only gathers the stage's files.
STAGES = {
    "cohort": Stage("read and check the table, scans and masks", ("simulate_cohort", "read_cohort")),
    "outline": Stage("masks and sizes for points, drawn by a model as the cohort is read", ("read_cohort",)),
    "quality": Stage("a page with every nodule, the most doubtful first", ("quality_sheet",)),
    "split": Stage("labels, and each patient's role in each fold", ("split_study", "list_folds", "check_study")),
    "crop": Stage("cut out the nodules", ("crop_shard",)),
    "texture": Stage("radiomic and texture features", ("texture_shard", "repeats_shard")),
    "channels": Stage("HOG and LBP pictures for networks", ("channels_shard",)),
    "train": Stage("train the networks", ("weights", "train_fold")),
    "embed": Stage("the networks' features", ("embed_fold",)),
    "concatenate": Stage("all features side by side, one table for each fold", ("concatenate_fold",)),
    "classify": Stage("tune and fit the classifiers", ("classify_model",)),
    "evaluate": Stage("test predictions, metrics and comparisons", ("calibrate_study", "evaluate_study")),
    "export": Stage("model folders for `nodulelab predict`", ("export_study",)),
    "external": Stage("score the external cohorts", ("predict_external",)),
    "report": Stage(
        "the report, with its figures and tables",
        ("select_external", "evaluate_external", "explain_study", "attribute_study", "project_study", "report_study"),
    ),
}
# A rule that serves two stages is shown under the earlier.
_STAGE_OF = {rule: name for name, stage in reversed(STAGES.items()) for rule in stage.rules}


def stage_of(rule: str) -> str:
    return _STAGE_OF.get(rule, rule)


def in_order(stages: Iterable[str]) -> list[str]:
    present = set(stages)
    return [name for name in STAGES if name in present] + sorted(present - set(STAGES))


def with_their_rules(names: Iterable[str]) -> set[str]:
    """Names of rules and files stay as they are."""
    return {rule for name in names for rule in (name, *(STAGES[name].rules if name in STAGES else ()))}


def _by_rule(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {rule: settings[name] for name, stage in STAGES.items() if name in settings for rule in stage.rules}


def _spread_resources(settings: Any) -> None:
    """A rule's own name beats its stage's."""
    settings.overwrite_threads = _by_rule(settings.overwrite_threads) | dict(settings.overwrite_threads)
    own = dict(settings.overwrite_resources)
    settings.overwrite_resources = own | {
        rule: type(shared)({**shared, **own.get(rule, {})}) for rule, shared in _by_rule(own).items()
    }


def _spread_selections(workflow: Any) -> None:
    chosen = workflow.dag_settings
    for name in (*chosen.targets, *chosen.forcerun, *chosen.until, *chosen.omit_from):
        if str(name).isidentifier() and not workflow.is_rule(name):
            sys.exit(f"nodulelab: There is no stage '{name}'. {suggestion(name, list(STAGES))}")
    forced = {*chosen.forcerun, *(name for name in chosen.targets if chosen.forcetargets and name in STAGES)}
    chosen.forcerun, chosen.omit_from = with_their_rules(forced), with_their_rules(chosen.omit_from)


def is_forced(workflow: Any) -> bool:
    chosen = workflow.dag_settings
    return bool(chosen.forceall or chosen.forcerun or chosen.forcetargets)


def accept_stage_names(workflow: Any) -> None:
    """Let a stage stand for its rules in Snakemake's options. Call this before any rule is defined."""

    def on_record(record: logging.LogRecord) -> bool:
        # Snakemake takes up the options that select jobs only after it has read the workflow, and has no hook there.
        if getattr(record, "event", None) == "workflow_started":
            _spread_selections(workflow)
        return True

    _spread_resources(workflow.resource_settings)
    workflow.logger_manager.logger.addFilter(on_record)
