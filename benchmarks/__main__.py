"""Prints the tables of docs/speed.md: `make benchmark DATA=<folder of real data> [PARTS='stages sweep']`."""

import sys
import tempfile
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.dicom_study import dicom_study
from benchmarks.first_minute import first_minute
from benchmarks.growth import growth
from benchmarks.hospital import hospital
from benchmarks.learning import sweep, training
from benchmarks.outlines import outlines
from benchmarks.quality import quality
from benchmarks.radiomics import radiomics
from benchmarks.scale import planning, scale
from benchmarks.stages import stages
from benchmarks.studies import papers, presets
from benchmarks.transfer import transfer

PARTS = {
    part.__name__: part
    for part in (
        *(hospital, dicom_study, quality, radiomics, papers, training, stages, sweep, presets, scale, planning),
        *(growth, first_minute, outlines, transfer),
    )
}

if __name__ == "__main__":
    for name in sys.argv[2:] or PARTS:
        # The limit holds for work in this process; the processes that it starts choose their own threads.
        with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
            PARTS[name](Path(sys.argv[1]).resolve(), Path(scratch))
