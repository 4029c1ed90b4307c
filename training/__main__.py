"""Rebuilds the shipped models: `make models DATA=<folder of real data> [PARTS='patients outlines']`."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from training.classifiers import candidates, ratings
from training.outlines import outlines
from training.patients import patients

PARTS: dict[str, Callable[[Path, Path], None]] = {
    part.__name__: part for part in (patients, outlines, ratings, candidates)
}

if __name__ == "__main__":
    for name in sys.argv[2:] or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[name](Path(sys.argv[1]).resolve(), Path(scratch))
