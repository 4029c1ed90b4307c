"""Runs a local run's scripts in forks of one process, so that a library is imported once and not by every job.

Imports were two fifths of a hospital's study. `fork_client` stands in for each job's Python, and hands the job here.
"""

import ast
import importlib
import json
import multiprocessing
import os
import runpy
import socket
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from nodulelab.runtime.job import forking
from nodulelab.runtime.locations import LIBRARY

Process = forking().Process  # type: ignore[attr-defined]


def _import(modules: Iterable[str]) -> None:
    for name in modules:
        # The job meets the same error, and reports it.
        with suppress(Exception):
            importlib.import_module(name)


def _imports_of(script: Path) -> list[str]:
    nodes = ast.parse(script.read_bytes()).body
    plain = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    return plain + [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module]


def _libraries_beyond(known: set[str]) -> list[str]:
    """The outermost import first. A user's own files are left to each job."""
    files = {name: str(vars(module).get("__file__")) for name, module in list(sys.modules.items()) if module}
    return [
        name
        for name in reversed(files)
        if name not in known and files[name].startswith((sys.base_prefix, str(LIBRARY)))
    ]


def _run(request: dict[str, Any], streams: list[int], late_imports: Path) -> None:
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["variables"])
    tempfile.tempdir, known = None, set(sys.modules)
    runpy.run_path(request["script"], run_name="__main__")
    with suppress(OSError):
        late_imports.write_text("\n".join([*_libraries_beyond(known), ""]))


def _supervise(listener: socket.socket, client: socket.socket, *arguments: Any) -> None:
    """The job ends when its client does, and the client ends as the job did."""
    listener.close()
    job = Process(target=_run, args=arguments)
    job.start()
    # A job's own workers hold its sentinel too, and may outlive it.
    while job.is_alive():
        if client in wait([client, job.sentinel], timeout=1):
            job.kill()
    with suppress(OSError):
        client.sendall(str(job.exitcode).encode())


def _accept(listener: socket.socket) -> None:
    with listener.accept()[0] as client, client.makefile() as lines:
        streams = socket.recv_fds(client, 1, 3)[1]
        request = json.loads(lines.readline())
        script = Path(request["script"])
        # Snakemake puts a random word before the script's name.
        late_imports = Path(listener.getsockname()).with_name(script.name.partition(".")[2])
        _import(_imports_of(script))
        _import(late_imports.read_text().split("\n")[:-1] if late_imports.exists() else ())
        Process(target=_supervise, args=(listener, client, request, streams, late_imports)).start()
    for stream in streams:
        os.close(stream)


def serve(descriptor: str, *scripts: str) -> None:
    """Until standard input closes. While no job waits, it imports what the coming `scripts` need."""
    listener = socket.socket(fileno=int(descriptor))
    coming = [name for script in scripts for name in _imports_of(Path(script))]
    while sys.stdin not in (ready := wait([listener, sys.stdin], timeout=0 if coming else None)):  # type: ignore[list-item]
        if ready:
            _accept(listener)
        else:
            _import([coming.pop(0)])
        multiprocessing.active_children()  # Collects those that have ended.
    listener.close()
    for job in multiprocessing.active_children():
        job.join()
    os._exit(0)  # Unloading the libraries would keep the user waiting.
