"""The user's terminal or pipe, while the output of jobs goes to the log."""

import os
import re
import sys
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

# Messages quote users' cells, which must not steer the terminal.
CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Screen:
    """Lines that stay, above a block that a terminal redraws."""

    def __init__(self) -> None:
        self.originals = {number: os.dup(number) for number in (1, 2)}
        self.is_live = os.isatty(2) and os.environ.get("TERM") != "dumb"
        self.block: list[str] = []

    def divert_output(self, log: Path) -> None:
        """Send what this process and its jobs print to the end of a file."""
        with log.open("ab") as file:
            self._point_at(dict.fromkeys(self.originals, file.fileno()))

    def restore_output(self) -> None:
        self._point_at(self.originals)

    def _point_at(self, targets: dict[int, int]) -> None:
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        for number, target in targets.items():
            os.dup2(target, number)

    def show(self, text: str = "", block: Sequence[str] | None = None) -> None:
        """Add `text`, and replace the block if one is given."""
        erase = f"\r\x1b[{len(self.block)}A\x1b[J" if self.block else ""
        # A reader that has gone, as `head` does, is no reason to stop the run.
        with suppress(OSError):
            said = text.split("\n") if text else []
            if self.is_live:
                columns, rows = os.get_terminal_size(self.originals[2])
                columns, rows = columns or 80, rows or 24
                said = [textwrap.fill(line, columns, break_long_words=False, break_on_hyphens=False) for line in said]
                # A line that wrapped or scrolled away could not be erased.
                self.block = [line[: columns - 1] for line in (self.block if block is None else block)][1 - rows :]
            lines = "".join(f"{line}\n" for line in said + self.block)
            os.write(self.originals[2], (erase + CONTROLS.sub(" ", lines)).encode(sys.stderr.encoding, "replace"))
