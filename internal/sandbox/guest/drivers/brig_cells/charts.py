"""The matplotlib backend, whose show() displays figures."""

from __future__ import annotations

import io
import sys
from typing import Any

from matplotlib.backends.backend_agg import FigureCanvasAgg

from .show import display

FigureCanvas = FigureCanvasAgg

# Families that have the glyphs which matplotlib's own font lacks, best first.
FALLBACK_FONTS = (
    "Noto Sans CJK SC", "Noto Sans CJK JP", "Noto Sans SC", "Source Han Sans SC", "Source Han Sans CN",
    "WenQuanYi Zen Hei", "WenQuanYi Micro Hei", "Droid Sans Fallback",
)  # fmt: skip


def as_png(figure: Any) -> bytes:
    add_fallback_font(figure)
    png = io.BytesIO()
    figure.savefig(png, format="png", bbox_inches="tight")
    return png.getvalue()


def show(*_args: object, **_kwargs: object) -> None:
    """Displays and closes every open figure."""
    pyplot = sys.modules["matplotlib.pyplot"]
    try:
        for number in pyplot.get_fignums():
            figure = pyplot.figure(number)
            if figure.axes or figure.images or figure.texts:
                display(figure)
    finally:
        pyplot.close("all")


def add_fallback_font(figure: Any = None) -> None:
    """Adds a CJK font to the defaults, and to a figure's texts, whose style may have dropped it."""
    matplotlib = sys.modules["matplotlib"]
    installed = {font.name for font in sys.modules["matplotlib.font_manager"].fontManager.ttflist}
    fallback = next((name for name in FALLBACK_FONTS if name in installed), None)
    if fallback is None:
        return
    if fallback not in matplotlib.rcParams["font.family"]:
        matplotlib.rcParams["font.family"] = [*matplotlib.rcParams["font.family"], fallback]
    for text in figure.findobj(matplotlib.text.Text) if figure else ():
        if fallback not in text.get_fontfamily():
            text.set_fontfamily([*text.get_fontfamily(), fallback])


add_fallback_font()
