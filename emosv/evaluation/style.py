"""The figures' look, their fonts and their files. The user's matplotlibrc changes none of them."""

import io
import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.layout_engine import ConstrainedLayoutEngine

# Both come with matplotlib. The first matches a paper set in Times, and is quick to embed.
BASE_FONTS = ("STIXGeneral", "DejaVu Sans")
STYLE: dict[str, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.2,
    "text.parse_math": False,  # a label such as $x$ is text
    "pdf.fonttype": 42,
    "savefig.dpi": 300,
    "svg.hashsalt": "emosv",
}

log = logging.getLogger(__name__)


def _lacking(font: FT2Font, letters: set[str]) -> set[str]:
    return {letter for letter in letters if not font.get_char_index(ord(letter))}


def _fonts_for(letters: set[str]) -> tuple[list[str], set[str]]:
    """Font families that between them have the letters, and the letters that no font has."""
    families = list(BASE_FONTS)
    for family in families:
        letters = _lacking(FT2Font(font_manager.findfont(family)), letters)
    # matplotlib's cached list misses a font that was installed after its first run.
    paths = font_manager.findSystemFonts() if letters else []
    for path in sorted(paths, key=lambda path: ("Regular" not in path, path)):
        try:
            font = FT2Font(path)
        except OSError, RuntimeError:  # It is damaged, or has only bitmaps.
            continue
        if font.scalable and (left := _lacking(font, letters)) != letters:
            font_manager.fontManager.addfont(path)
            families.append(font.family_name)
            letters = left
    return families, letters


@contextmanager
def paper_style(labels: Iterable[str]) -> Iterator[str]:
    """Draw and render inside this. It gives a warning for the reader, if a font is missing."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        families, lacking = _fonts_for({c for label in labels for c in label if c.isprintable()})
        matplotlib.rcParams["font.family"] = families
        if len(families) > len(BASE_FONTS):  # Type 42 holds only TrueType, which Noto CJK is not.
            matplotlib.rcParams["pdf.fonttype"] = 3
        warning = ""
        if lacking:
            warning = (
                f"No installed font has {' '.join(sorted(lacking)[:8])}, so the figures show "
                "boxes. Install one that does, such as Noto Sans CJK for Chinese."
            )
            log.warning(warning)
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield warning


def render(figure: Figure, note: str) -> tuple[bytes, bytes]:
    """Render a figure as SVG and PDF.

    The note, such as "synthetic data", goes wherever the figure goes.
    """
    if note:
        figure.suptitle(note, x=0.99, ha="right", fontsize=7.5, color="#555555")
    svg, pdf = io.BytesIO(), io.BytesIO()
    # With a layout engine in place, each file would be laid out anew and drawn twice.
    ConstrainedLayoutEngine().execute(figure)
    figure.set_layout_engine(None)
    figure.savefig(svg, format="svg", metadata={"Date": None})
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return svg.getvalue(), pdf.getvalue()
