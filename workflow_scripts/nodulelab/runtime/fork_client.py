"""Stands in for `python SCRIPT` in a local job: `python -IS fork_client.py SOCKET SCRIPT`. See `fork_server`."""

import json
import os
import signal
import socket
import sys


def main(address: str, script: str) -> None:
    request = {"script": script, "folder": os.getcwd(), "variables": dict(os.environ)}  # noqa: PTH109
    with socket.socket(socket.AF_UNIX) as server:
        try:
            server.connect(address)
        except OSError:
            os.execv(sys.executable, [sys.executable, script])
        socket.send_fds(server, [b"\0"], [0, 1, 2])
        server.sendall(json.dumps(request).encode() + b"\n")
        status = int(server.recv(16) or 1)
    if status < 0:
        signal.raise_signal(-status)
    sys.exit(status)


if __name__ == "__main__":
    main(*sys.argv[1:])
