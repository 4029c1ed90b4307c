import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

import nodulelab

PINNED = "491b427b45c94c7fb0e78b5474cc919aff584bbf"
FETCH = """
import sys, time
from pathlib import Path
time.sleep = lambda seconds: None
sys.modules["pydantic"] = None
from nodulelab.guards.errors import InputError
from nodulelab.networks.hub import fetch_weights
try:
    fetch_weights(sys.argv[1], Path(sys.argv[2]))
except InputError as error:
    print(error)
"""


@pytest.fixture
def fetch(tmp_path):
    """Fetches from a stand-in: a hub that has no model, a proxy that refuses, or nothing at all."""
    asked = []

    class Refusing(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            self.send_error(403)

        def do_HEAD(self):
            asked.append(self.path)
            self.send_response(404)
            self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()

    def run(name, trouble):
        address = f"127.0.0.1:{server.server_port}"
        variables = {key: value for key, value in os.environ.items() if not re.search("(?i)proxy|^HF_", key)}
        variables |= {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path), "HF_ENDPOINT": f"http://{address}"}
        variables |= {"PYTHONPATH": str(Path(nodulelab.__file__).parents[1])}
        if trouble == "proxy":
            variables |= {"HF_ENDPOINT": f"https://{address}", "HTTPS_PROXY": f"http://{address}"}
        if trouble == "offline":
            server.shutdown()
            server.server_close()
        command = [sys.executable, "-c", FETCH, name, tmp_path / "weights/fetched"]
        return subprocess.run(command, env=variables, capture_output=True, text=True, check=True).stdout, asked

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield run
        server.shutdown()


def cache(folder, model):
    snapshot = folder / f"models--timm--{model}/snapshots/{PINNED}"
    snapshot.mkdir(parents=True)
    (snapshot / "model.safetensors").write_text("weights")
    (snapshot.parents[1] / "refs").mkdir()
    (snapshot.parents[1] / "refs/main").write_text(PINNED)


@pytest.mark.parametrize("trouble", ["proxy", "offline"])
def test_cached_weights_serve_without_the_hub(fetch, tmp_path, trouble):
    cache(tmp_path, "some.model")
    assert fetch("timm/some.model", trouble)[0] == ""
    assert (tmp_path / "weights/fetched").read_text() == "weights"


@pytest.mark.parametrize(("trouble", "remedy"), [("proxy", "proxy"), ("offline", "connection"), ("", "Check the name")])
def test_a_failure_is_a_message_with_its_remedy(fetch, tmp_path, trouble, remedy):
    message = fetch("timm/some.model", trouble)[0]
    assert message.startswith("timm/some.model could not be fetched")
    assert remedy in message.splitlines()[-1]
    assert f"copy its model.safetensors to {tmp_path}/weights/fetched" in message
    assert not (tmp_path / "weights/fetched").exists()


def test_the_pretrained_weights_are_pinned_and_checked(fetch, tmp_path):
    assert fetch("resnet18", "")[1][0] == f"/timm/resnet18.a1_in1k/resolve/{PINNED}/model.safetensors"
    cache(tmp_path, "resnet18.a1_in1k")
    assert "is not the file that nodulelab was tested with" in fetch("resnet18", "")[0]
    assert not (tmp_path / "weights/fetched").exists()
