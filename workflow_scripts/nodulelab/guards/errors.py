"""The two kinds of bad input: one stops the run, the other costs one scan or nodule."""

from collections.abc import Sequence
from difflib import get_close_matches


class InputError(Exception):
    """The user must change something. The message says what, and needs no traceback."""


class UnusableError(Exception):
    """One scan or nodule cannot be used. `kind` groups such cases in the counts."""

    def __init__(self, kind: str, reason: str) -> None:
        super().__init__(kind, reason)
        self.kind = kind
        self.reason = reason

    def __str__(self) -> str:
        return self.reason


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def bullets(lines: Sequence[str], most: int = 25) -> str:
    shown = [f"  - {line}" for line in lines[:most]]
    if len(lines) > most:
        shown.append(f"  - and {len(lines) - most:,} more")
    return "\n".join(shown)


def stop_on(problems: Sequence[str]) -> None:
    """Raise all the problems at once, so that one round of fixes is enough."""
    if len(problems) == 1:
        raise InputError(problems[0])
    if problems:
        raise InputError(f"{len(problems):,} problems:\n{bullets(problems, 50)}")


def suggestion(word: object, known: Sequence[str]) -> str:
    close = get_close_matches(str(word).lower(), known, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Known: {', '.join(known) or 'none'}."
