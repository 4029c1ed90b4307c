import hashlib
import io
import json
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from nodulelab import __version__
from nodulelab.cohorts.download import download_lidc, download_luna16, main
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
    files["subset2.zip"] = files["subset0.zip"].replace(b"PK\x03\x04", b"PK\x00\x00", 1)
    listing = [{"key": k, "size": len(v), "checksum": f"md5:{hashlib.md5(v).hexdigest()}"} for k, v in files.items()]
    state = SimpleNamespace(files=files, requests=[], breaks=set(), agents=set())

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.agents.add(self.headers["User-Agent"])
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
    assert sorted(path.parent.name for path in tmp_path.rglob("*.dcm")) == ["s1", "s2"]


def test_every_request_names_the_tool_and_its_version(server, tmp_path):
    download_luna16(tmp_path, [0], True, server.url)
    assert server.agents == {f"nodulelab/{__version__}"}
    visible = sorted(path.name for path in tmp_path.glob("[!.]*"))
    assert visible == ["annotations.csv", "candidates.csv", "e", "subset0"]


def test_a_whole_archive_that_will_not_unpack_is_kept_and_never_fetched_again(server, tmp_path):
    for _ in range(2):
        with pytest.raises(InputError, match=r"subset2\.zip has the right checksum and was kept.*7z x"):
            download_luna16(tmp_path, [1, 2], True, server.url)
    assert (tmp_path / "subset2.zip").read_bytes() == server.files["subset2.zip"]
    assert server.requests.count(("subset2.zip", 0)) == 1
    assert (tmp_path / "subset1/scan.raw").read_bytes() == RAW


def test_the_users_own_copy_of_an_archive_is_used_and_stays(server, tmp_path):
    (tmp_path / "subset0.zip").write_bytes(server.files["subset0.zip"])
    download_luna16(tmp_path, [0], True, server.url)
    assert (tmp_path / "subset0.zip").read_bytes() == server.files["subset0.zip"]
    assert (tmp_path / "subset0/scan.raw").read_bytes() == RAW
    assert ("subset0.zip", 0) not in server.requests


@pytest.mark.parametrize("name", ["annotations.csv", "subset0.zip", "subset0/scan.raw", "e/x.csv"])
def test_a_file_of_the_users_is_never_replaced(server, tmp_path, name):
    mine = tmp_path / name
    mine.parent.mkdir(exist_ok=True)
    mine.write_text("mine")
    with pytest.raises(InputError, match=f"{name} is already there"):
        download_luna16(tmp_path, [0], True, server.url)
    assert mine.read_text() == "mine"
    mine.unlink()
    download_luna16(tmp_path, [0], True, server.url)
    assert (tmp_path / "subset0/scan.raw").read_bytes() == RAW
    assert len(server.requests) == len(set(server.requests))


def idc_client(after=lambda: None):
    """Has one series of two files."""

    def download(downloadDir, seriesInstanceUID, dirTemplate):
        Path(downloadDir, "L-1/s1").mkdir(parents=True)
        for name in ("1.dcm", "2.dcm"):
            Path(downloadDir, "L-1/s1", name).write_text("theirs")
        after()

    row = {"collection_id": "lidc_idri", "Modality": "CT", "PatientID": "L-1", "SeriesInstanceUID": "s1"}
    index = pd.DataFrame([row | {"series_size_MB": 1, "instanceCount": 2}])
    return SimpleNamespace(index=index, download_from_selection=download)


def full_disk():
    raise Exception("Insufficient disk space. Need 9 GB, but only 1 GB available.")


def test_a_failure_of_idc_index_is_a_message_and_whole_series_are_kept(server, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"Need 9 GB.*\nFree some space"):
        download_lidc(tmp_path, 1, True, idc_client(full_disk), f"{server.url}/evaluationScript.zip")
    assert len(list(tmp_path.glob("L-1/s1/*.dcm"))) == 2
    monkeypatch.setitem(sys.modules, "idc_index", SimpleNamespace(IDCClient=full_disk))
    with pytest.raises(InputError, match="idc-index stopped: Insufficient disk space"):
        main("lidc", str(tmp_path), "1", "1")


def test_idc_index_cannot_replace_a_slice_of_the_users(server, tmp_path):
    (tmp_path / "L-1/s1").mkdir(parents=True)
    (tmp_path / "L-1/s1/1.dcm").write_text("mine")
    with pytest.raises(InputError, match=r"1\.dcm is already there"):
        download_lidc(tmp_path, 1, True, idc_client(), f"{server.url}/evaluationScript.zip")
    assert (tmp_path / "L-1/s1/1.dcm").read_text() == "mine"
