"""What all figures share: a journal's widths, colours and type, and the three formats."""

import io
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl

# Imported here, since each worker that draws would otherwise spend a second on it.
import matplotlib.backends.backend_pdf
from matplotlib import font_manager
from matplotlib.figure import Figure

ONE_COLUMN_IN, TWO_COLUMNS_IN = 85 / 25.4, 170 / 25.4
DPI = 300
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]
GREY, PALE, STAMP = "#767e8a", "#d0d5dc", "#a84800"
# For the letters that the first two fonts lack.
FURTHER_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Zen Hei", "Arial Unicode MS", "Droid Sans Fallback")

STYLE: dict[Any, Any] = {
    "font.size": 8,
    "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
    "axes.titlesize": 8,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.2,
    "legend.frameon": False,
    "legend.fontsize": 7,
    "legend.title_fontsize": 7,
    "text.parse_math": False,
    # Text then has the same width in all three formats, which share one layout.
    "text.hinting": "no_hinting",
    "figure.constrained_layout.w_pad": 0.06,
    "svg.hashsalt": "nodulelab",
    # Text stays text, which a journal's editor can change.
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
}


@dataclass(frozen=True)
class Drawn:
    """`files` are by suffix. Without `all_letters`, no font here has some letter, which only the SVG then shows."""

    files: dict[str, bytes]
    width_in: float
    all_letters: bool


def panels(count: int, height_in: float, across: int = 3, width_in: float = TWO_COLUMNS_IN) -> tuple[Figure, list[Any]]:
    """`height_in` is that of one row."""
    across = min(count, across)
    down = -(-count // across)
    figure = Figure((width_in, height_in * down), layout="constrained")
    return figure, [figure.add_subplot(down, across, index + 1) for index in range(count)]


def drawn(draw: Callable[[], Figure], stamp: str) -> Drawn:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    fonts = ["sans-serif", "DejaVu Sans", *(name for name in FURTHER_FONTS if name in installed)]
    options: dict[str, dict[str, Any]] = {
        "png": {"pil_kwargs": {"compress_level": 3}},
        "svg": {"metadata": {"Date": None}},
        "pdf": {"metadata": {"CreationDate": None}},
    }
    files = {}
    with mpl.rc_context(STYLE | {"font.family": fonts}), warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        figure = draw()
        if stamp:
            figure.set_figheight(figure.get_figheight() + 0.2)
            figure.suptitle(stamp, color=STAMP, fontsize=7, fontweight="bold")
        figure.set_dpi(DPI)
        for suffix, own in options.items():
            file = io.BytesIO()
            figure.savefig(file, format=suffix, dpi=DPI, **own)
            files[suffix] = file.getvalue()
            # Laying a figure out takes as long as drawing it, and once is enough.
            figure.set_layout_engine(None)
    lacking = any(re.search(r"Glyph .* missing", str(warning.message)) for warning in raised)
    return Drawn(files, figure.get_figwidth(), not lacking)
