"""Starts the process whose forks run a local run's jobs. See `runtime/fork_server.py`."""

import atexit
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from nodulelab.launcher.stages import in_order, stage_of
from nodulelab.runtime.locations import LIBRARY, WORKFLOW

# Libraries read these once, as they are imported. A job that has several threads starts processes, or tells PyTorch.
ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMEXPR")}
LONGEST_ADDRESS = 107


def _serve(environment: str, scripts: list[Path], address: str) -> None:
    # A job's script imports Snakemake from beside the running one, after the environment's own packages.
    paths = [str(LIBRARY.parent), str(Path(sys.modules["snakemake"].__path__[0]).parent)]
    start = f"import sys; sys.path += {paths!r}; from nodulelab.runtime.fork_server import serve; serve(*sys.argv[1:])"
    with socket.create_server(address, family=socket.AF_UNIX, backlog=socket.SOMAXCONN) as listener:
        server = subprocess.Popen(
            [f"{environment}/bin/python", "-P", "-c", start, str(listener.fileno()), *scripts],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            env={key: value for key, value in os.environ.items() if key != "PYTHONPATH"} | ONE_THREAD,
        )
    atexit.register(server.communicate)


def shell_prefix(workflow: Any) -> str:
    """For Snakemake's `shell.prefix`: sends the scripts of the main environment to a new server, where that can work.

    On other systems than Linux, libraries do not survive a fork.
    """
    usual, methods = "set -euo pipefail; ", {each.name for each in workflow.deployment_settings.deployment_method}
    jobs = [job for job in workflow.dag.needrun_jobs() if str(job.rule.conda_env).endswith("main.yaml")]
    if sys.platform != "linux" or not workflow.local_exec or methods != {"CONDA"} or len(jobs) < 2:
        return usual
    folder = tempfile.mkdtemp(prefix="nodulelab-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    address, environment = f"{folder}/socket", str(jobs[0].conda_env.address)
    if len(os.fsencode(address)) > LONGEST_ADDRESS:
        return usual
    stages = in_order(stage_of(job.rule.name) for job in jobs)
    jobs.sort(key=lambda job: stages.index(stage_of(job.rule.name)))
    _serve(environment, [WORKFLOW / "rules" / name for name in dict.fromkeys(job.rule.script for job in jobs)], address)
    client = shlex.join(["python", "-IS", str(LIBRARY / "runtime/fork_client.py"), address])
    is_ours = f'[ $# = 1 ] && [ "$CONDA_PREFIX" -ef {shlex.quote(environment)} ]'
    function = f'python() {{ if {is_ours}; then exec {client} "$1"; else command python "$@"; fi; }}; '
    return usual + function.replace("{", "{{").replace("}", "}}")
