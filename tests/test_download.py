import hashlib
import io
import json
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from nodulelab.cohorts.download import download_lidc, download_luna16
from nodulelab.guards.errors import InputError

RAW = np.random.default_rng(0).bytes(400_000)


def zipped(name, content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, content)
    return file.getvalue()


@pytest.fixture
def server():
    files = {"annotations.csv": b"a", "candidates.csv": b"c", "evaluationScript.zip": zipped("e/x.csv", "x")}
    files |= {f"subset{n}.zip": zipped(f"subset{n}/scan.raw", RAW) for n in (0, 1)}
    listing = [{"key": k, "size": len(v), "checksum": f"md5:{hashlib.md5(v).hexdigest()}"} for k, v in files.items()]
    state = SimpleNamespace(files=files, requests=[], breaks=set())

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.split("/")[-1].split("?")[0]
            start = int(self.headers.get("Range", "bytes=0-")[6:-1])
            if "/api/" not in self.path:
                state.requests.append((name, start))
            body = json.dumps({"files": listing}).encode() if "/api/" in self.path else files[name][start:]
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if name in state.breaks else body)
            state.breaks.discard(name)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        state.url = f"http://127.0.0.1:{running.server_port}"
        yield state
        running.shutdown()


def test_the_size_comes_first_and_nothing_without_consent(server, tmp_path, caplog):
    caplog.set_level("INFO")
    with pytest.raises(InputError, match="--yes"):
        download_luna16(tmp_path / "luna", [0], False, server.url)
    assert "GB to download" in caplog.text
    assert server.requests == []
    assert not (tmp_path / "luna").exists()


def test_a_broken_download_resumes_and_a_finished_one_is_not_repeated(server, tmp_path):
    server.breaks.add("subset1.zip")
    with pytest.raises(OSError, match="IncompleteRead"):
        download_luna16(tmp_path, [1], True, server.url)
    assert not (tmp_path / "subset1.zip").exists()
    server.requests.clear()
    for _ in range(2):
        download_luna16(tmp_path, [1], True, server.url)
    ((name, start),) = server.requests
    assert name == "subset1.zip"
    assert 100_000 < start < 201_000
    assert (tmp_path / "subset1/scan.raw").read_bytes() == RAW
    assert not (tmp_path / "subset0").exists()


def test_a_wrong_checksum_leaves_no_file(server, tmp_path):
    server.files["annotations.csv"] = b"b"
    with pytest.raises(InputError, match=r"annotations\.csv arrived damaged"):
        download_luna16(tmp_path, [0], True, server.url)
    assert list(tmp_path.iterdir()) == []


def test_lidc_takes_the_first_patients_ct_and_asks_again_only_for_what_is_incomplete(server, tmp_path):
    rows = [("lidc_idri", "CT", "L-2", "s2"), ("lidc_idri", "CT", "L-1", "s1"), ("lidc_idri", "SEG", "L-1", "seg")]
    rows += [("lidc_idri", "CT", "L-3", "s3"), ("other", "CT", "A-1", "other")]
    index = pd.DataFrame(rows, columns=["collection_id", "Modality", "PatientID", "SeriesInstanceUID"])
    asked = []

    def one_series_only(downloadDir, seriesInstanceUID, dirTemplate):
        asked.append(seriesInstanceUID)
        folder = Path(downloadDir, f"L-{seriesInstanceUID[0][1]}", seriesInstanceUID[0])
        folder.mkdir(parents=True)
        (folder / "1.dcm").touch()

    client = SimpleNamespace(
        index=index.assign(series_size_MB=1, instanceCount=1), download_from_selection=one_series_only
    )
    with pytest.raises(InputError, match="1 series are incomplete"):
        download_lidc(tmp_path, 2, True, client, f"{server.url}/evaluationScript.zip")
    download_lidc(tmp_path, 2, True, client, f"{server.url}/evaluationScript.zip")
    assert asked == [["s2", "s1"], ["s1"]]
    assert (tmp_path / "e/x.csv").exists()
