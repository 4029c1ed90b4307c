"""A script that runs in a fork of the server behaves as one that Python starts anew."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from builders import ROOT, execute

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its jobs")
LIBRARY = ROOT / "workflow_scripts"


@pytest.fixture
def start(tmp_path):
    """Starts a script through a server of its own."""
    with socket.create_server(address := str(tmp_path / "s"), family=socket.AF_UNIX) as listener:
        serve = f"from nodulelab.runtime.fork_server import serve; serve({listener.fileno()})"
        server = subprocess.Popen(
            [sys.executable, "-c", serve], cwd=LIBRARY, stdin=subprocess.PIPE, pass_fds=[listener.fileno()]
        )

    def client(text, **variables):
        (script := tmp_path / "tmp1.job.py").write_text(text)
        command = [sys.executable, "-IS", LIBRARY / "nodulelab/runtime/fork_client.py", address, script]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=tmp_path, env=variables, text=True, **pipes)

    client.server = server
    yield client
    server.communicate()


def test_a_job_has_its_own_folder_variables_output_and_state(start, tmp_path):
    text = "import json, os\nprint(os.getcwd(), os.getenv('A'), hasattr(json, 'mark'))\njson.mark = 1"
    assert start(text, A="one").communicate() == (f"{tmp_path} one False\n", "")
    assert start(text).communicate() == (f"{tmp_path} None False\n", "")


@pytest.mark.parametrize(
    ("text", "status", "said"),
    [
        ("raise SystemExit(3)", 3, ""),
        ("import absent_module", 1, "No module named 'absent_module'"),
        ("import os; os.kill(os.getpid(), 9)", -9, ""),
    ],
)
def test_a_client_ends_as_its_job_did(start, text, status, said):
    client = start(text)
    assert said in client.communicate()[1]
    assert client.returncode == status


def test_a_job_ends_with_its_client(start):
    client = start("import os, time; print(os.getpid(), flush=True); time.sleep(60)")
    job = Path("/proc", client.stdout.readline().strip())
    client.send_signal(signal.SIGKILL)
    client.communicate(timeout=30)
    time.sleep(0.2)
    assert not job.exists()


def test_what_a_job_imported_late_is_there_for_the_next(start):
    text = "import sys\nprint('lxml.etree' in sys.modules)\nif True:\n    import lxml.etree"
    assert [start(text).communicate()[0] for _ in range(2)] == ["False\n", "True\n"]


def test_without_the_server_a_job_starts_python_anew(start):
    start.server.kill()
    start.server.wait()
    client = start("import os, numpy; print(os.getpid())")
    assert client.communicate()[0] == f"{client.pid}\n"


def test_no_import_asks_for_a_gpu_since_cuda_does_not_survive_a_fork():
    check = (
        "import os, torch\n"
        "torch._C._cuda_getDeviceCount = torch._C._cuda_init = lambda: os._exit(1)\n"
        "import torch._dynamo, nodulelab.networks.resnets, nodulelab.networks.backbones\n"
        "import nodulelab.evaluation.saliency, nodulelab.outlining.cohort, nodulelab.models.external\n"
        "print('untouched')"
    )
    assert execute(LIBRARY, sys.executable, "-c", check, environment=os.environ).endswith("untouched\n")
