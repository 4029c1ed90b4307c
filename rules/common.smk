import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(workflow.basedir, "workflow_scripts")))

from nodulelab.runtime import locks
from nodulelab.storage import fingerprints
from nodulelab.guards.errors import InputError
from nodulelab.runtime.job import ERROR_PREFIX
from nodulelab.launcher import environments
from nodulelab.runtime.locations import ENVIRONMENTS, WORKFLOW
from nodulelab.planning.config_file import check_config_file
from nodulelab.planning.dependencies import library
from nodulelab.planning.plan import Plan

if workflow.deployment_settings.conda_prefix is None:
    workflow.deployment_settings.conda_prefix = ENVIRONMENTS


def or_exit(function, argument):
    try:
        return function(argument)
    except InputError as error:
        sys.exit(f"nodulelab: {error}")


default_config = Path("config.yaml") if Path("config.yaml").exists() else WORKFLOW / "config.yaml"
for path in workflow.config_settings.configfiles or [default_config]:
    or_exit(check_config_file, Path(path))

# A --configfile stands alone: merged with the default, it could not drop the default's cohorts.
if not workflow.config_settings.configfiles:

    configfile: default_config


plan = or_exit(Plan, config)

if workflow.is_main_process and not workflow.output_settings.dryrun:
    locks.claim(Path.cwd())
    environments.reserve()
started = time.time()


wildcard_constraints:
    **dict.fromkeys(["cohort", "study", "crop", "key", "network", "model"], r"[^/]+"),
    **dict.fromkeys(["shard", "repeat", "fold"], r"\d+"),


def study_of(wildcards):
    return plan.studies[wildcards.study]


def setting(key):
    return lambda wildcards: study_of(wildcards)[key]


def leaks(wildcards):
    return study_of(wildcards).leaks


def print_headlines():
    for name in plan.studies:
        headline, page = (Path(rules.report_study.output[key].format(study=name)) for key in ("headline", "page"))
        if headline.exists() and headline.stat().st_mtime >= started:
            print(f"\nStudy {name}\n{headline.read_text(encoding='utf-8')}Report: {page}", file=sys.stderr)


def print_errors():
    """Repeat what this run's failed jobs said, below all that Snakemake prints about them."""
    for path in sorted(Path("results/logs").rglob("*.log")):
        if path.stat().st_mtime >= started:
            _, found, message = path.read_text(encoding="utf-8").partition(ERROR_PREFIX)
            if found:
                print(f"\nnodulelab stopped ({path}):\n{message}", file=sys.stderr)
