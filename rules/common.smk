import sys
from pathlib import Path

sys.path.insert(0, str(Path(workflow.basedir, "workflow_scripts")))

from nodulelab.guards.errors import InputError
from nodulelab.launcher import environments, forks, stages
from nodulelab.launcher.commands import try_methods
from nodulelab.launcher.terminal import Terminal
from nodulelab.planning import upkeep
from nodulelab.methods.yaml_files import check_config_file
from nodulelab.planning.plan import Plan
from nodulelab.runtime import locks
from nodulelab.runtime.locations import ENVIRONMENTS, WORKFLOW
from nodulelab.storage import earlier, provenance
from nodulelab.storage.layout import StudyFiles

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
    Terminal.attach(workflow)
    stages.accept_stage_names(workflow)


wildcard_constraints:
    **dict.fromkeys(["cohort", "study", "crop", "key", "network", "model"], r"[^/]+"),
    **dict.fromkeys(["shard", "repeat", "fold"], r"\d+"),
