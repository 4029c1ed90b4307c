"""The form of a job's log. The terminal learns from it what a job has to say, on whichever machine that runs."""

import logging
import re
import textwrap
from pathlib import Path

ERROR_PREFIX = "Stopped: "
WARNING_PREFIX = "Warning: "
DONE = "Done in %.1f s, with at most %.0f MB and %.1f s of processor time"


class Marked(logging.Formatter):
    """Marks a warning, and indents its further lines."""

    def format(self, record: logging.LogRecord) -> str:
        text = super().format(record)
        if record.levelno != logging.WARNING:
            return text
        return WARNING_PREFIX + textwrap.indent(text, "  ", lambda line: not line.startswith(" ")).lstrip()


def _read(path: Path, since: float = 0) -> tuple[str, float]:
    """The text and its time. A log that is missing, or is an earlier run's, is empty."""
    try:
        written = path.stat().st_mtime
        return path.read_text(encoding="utf-8", errors="replace") if written >= since else "", written
    except OSError:
        return "", 0


def warnings(path: Path) -> list[str]:
    return re.findall(rf"^{WARNING_PREFIX}(.*(?:\n .*)*)", _read(path)[0], re.MULTILINE)


def stop_message(path: Path, since: float) -> str:
    return _read(path, since)[0].partition(ERROR_PREFIX)[2].strip()


def seconds(path: Path) -> float | None:
    found = re.search(r"^Done in ([\d.]+) s", _read(path)[0], re.MULTILINE)
    return float(found[1]) if found else None


def share_done(path: Path, since: float) -> tuple[float, float]:
    """From lines that start like `epoch 3/30`, with the time at which the log was last written."""
    text, written = _read(path, since)
    counts = re.findall(r"^[a-z]+ (\d+)/([1-9]\d*)\b", text, re.MULTILINE)
    return min(1, max((int(done) / int(total) for done, total in counts), default=0)), written
