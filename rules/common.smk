import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(workflow.basedir, "workflow_scripts")))

from nodulelab.guards.errors import InputError
from nodulelab.launcher import environments
from nodulelab.launcher.commands import try_methods
from nodulelab.planning import upkeep
from nodulelab.methods.yaml_files import check_config_file
from nodulelab.planning.plan import Plan
from nodulelab.runtime import locks
from nodulelab.runtime.job import stop_messages
from nodulelab.runtime.locations import ENVIRONMENTS, WORKFLOW
from nodulelab.storage import provenance
from nodulelab.storage.layout import RESULTS, StudyFiles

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
# Snakemake would copy the config, with the paths of the cohorts, into its --report archive.
config.clear()

building = environments.building()
if workflow.is_main_process:
    if not workflow.output_settings.dryrun:
        locks.claim(Path.cwd())
        building.acquire()
        upkeep.notice_removed_files(plan)
    provenance.attach(workflow.output_settings.dryrun)
started = time.time()


wildcard_constraints:
    **dict.fromkeys(["cohort", "study", "crop", "key", "network", "model"], r"[^/]+"),
    **dict.fromkeys(["shard", "repeat", "fold"], r"\d+"),


def print_headlines():
    for name in plan.studies:
        files = StudyFiles.named(name)
        if files.headline.exists() and files.headline.stat().st_mtime >= started:
            print(f"\nStudy {name}\n{files.finding}\nReport: {files.report}", file=sys.stderr)


def print_errors():
    """Repeat what this run's failed jobs said, below all that Snakemake prints about them."""
    for message, path in stop_messages(RESULTS / "logs", started).items():
        print(f"\nnodulelab stopped ({path}):\n{message}", file=sys.stderr)
