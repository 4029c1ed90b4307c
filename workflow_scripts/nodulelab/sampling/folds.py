"""A fold as a value."""

from typing import NamedTuple


class Fold(NamedTuple):
    """One test part of one repeat, both counted from 0."""

    repeat: int
    number: int

    @property
    def name(self) -> str:
        return f"r{self.repeat}f{self.number}"
