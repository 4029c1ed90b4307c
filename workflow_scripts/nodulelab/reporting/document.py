"""The report's content, which is built once and then written as a page and as a Word file.

All text is plain. `see` and `cite` leave marks in it, which `Document.resolved` turns into numbers.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from matplotlib.figure import Figure

from nodulelab.reporting.phrases import listing
from nodulelab.reporting.references import REFERENCES

# Characters of Unicode's private area, which `printable` removes from whatever a user wrote.
MARK = re.compile("\ue000(see|cite):([^\ue001]*)\ue001")


def printable(text: object) -> str:
    """One line, without the characters that XML cannot hold."""
    return " ".join(re.sub("[\x00-\x1f\x7f-\x9f\ue000\ue001\ufffe\uffff]", " ", str(text)).split())


def see(*keys: str) -> str:
    """Becomes `Table 2 and Figure 3`."""
    return f"\ue000see:{','.join(keys)}\ue001"


def cite(*keys: str) -> str:
    """Becomes `[4, 5]`. The keys are those of `REFERENCES`."""
    return f"\ue000cite:{','.join(keys)}\ue001"


@dataclass(frozen=True)
class Heading:
    kind = "heading"
    key: str
    text: str


@dataclass(frozen=True)
class Paragraph:
    """A `note` is for the page alone, and `authors` says what only they can write."""

    kind = "paragraph"
    text: str
    style: Literal["prose", "note", "authors", "formula"] = "prose"


@dataclass(frozen=True)
class Table:
    """A row of one cell heads the rows below it. Tables that are not `main` go into the supplement.

    The first `text_columns` hold words and the others numbers. `leading` is the row to stand out.
    """

    kind = "table"
    key: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    main: bool = False
    text_columns: int = 1
    leading: int | None = None


@dataclass(frozen=True)
class Picture:
    """`key` is also its file's name. `draw` runs in another process, so it is a `partial` of a plain function."""

    kind = "picture"
    key: str
    title: str
    note: str
    draw: Callable[[], Figure]
    main: bool = False


@dataclass(frozen=True)
class Gallery:
    """Pictures of cases, for the page alone."""

    kind = "gallery"
    title: str
    pictures: Sequence[Mapping[str, str]]
    names: Mapping[str, str]


Block = Heading | Paragraph | Table | Picture | Gallery


def prose(*sentences: str) -> Paragraph:
    return Paragraph(" ".join(filter(None, sentences)))


@dataclass(frozen=True)
class Document:
    """`stamp` is what every table and figure must say about itself."""

    title: str
    stamp: str
    warnings: Sequence[str]
    finding: Sequence[str]
    methods: Sequence[Block]
    results: Sequence[Block]

    @property
    def exhibits(self) -> list[Table | Picture]:
        return [block for block in (*self.methods, *self.results) if isinstance(block, Table | Picture)]

    @cached_property
    def labels(self) -> dict[str, str]:
        """Such as `Table 2` or `Figure S1`, by key."""
        labels, counts = {}, Counter[str]()
        for exhibit in self.exhibits:
            series = f"{'Table' if isinstance(exhibit, Table) else 'Figure'} {'' if exhibit.main else 'S'}"
            counts[series] += 1
            labels[exhibit.key] = f"{series}{counts[series]}"
        return labels

    @cached_property
    def places(self) -> dict[str, str]:
        """All that a checklist can point to: the exhibits, and the headings with their section."""
        sections = {"Methods": self.methods, "Results": self.results}
        return self.labels | {
            block.key: f"{section}: {block.text}"
            for section, blocks in sections.items()
            for block in blocks
            if isinstance(block, Heading)
        }

    def _cited(self) -> Iterator[str]:
        for block in (*self.methods, *self.results):
            for kind, keys in MARK.findall(block.text) if isinstance(block, Paragraph) else ():
                yield from keys.split(",") if kind == "cite" else ()

    @cached_property
    def citations(self) -> list[str]:
        """In the order of their first mention."""
        return list(dict.fromkeys(self._cited()))

    @property
    def references(self) -> list[str]:
        return [REFERENCES[key] for key in self.citations]

    def resolved(self, text: str) -> str:
        def replace(mark: re.Match[str]) -> str:
            keys = mark[2].split(",")
            if mark[1] == "see":
                return listing(self.labels[key] for key in keys)
            return f"[{', '.join(map(str, sorted(self.citations.index(key) + 1 for key in keys)))}]"

        return MARK.sub(replace, text)

    def file_name(self, exhibit: Table | Picture) -> str:
        return f"{self.labels[exhibit.key].replace(' ', '_')}_{exhibit.key}"
