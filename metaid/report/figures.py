"""The colours and style that all Matplotlib plots share, and their rendering as SVG."""

import io
import warnings
from collections.abc import Callable
from typing import Any

from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK, MUTED, FAINT = "#1c2530", "#5d6b7a", "#b4bec9"
# Okabe and Ito's colours, which most colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#1c2530")

_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "text.color": INK,
    "text.parse_math": False,  # labels are users' text
    "axes.edgecolor": FAINT,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "metaid",  # or ids would differ from run to run
}


def draw_svg(draw: Callable[[Axes], None], size_in: tuple[float, float] = (5.4, 4.0)) -> tuple[str, str]:
    """Call `draw` on new axes, and return the figure as two SVG elements.

    The first is for a page, and has as pixels whatever `draw` marks as rasterized. The second is all vectors.
    """
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser sets the text, in its own fonts
        figure = Figure(size_in)
        draw(figure.add_axes((0.125, 0.125, 0.835, 0.775)))
        compact = _save(figure)
        rasterized = figure.findobj(Artist.get_rasterized)
        for artist in rasterized:
            artist.set_rasterized(False)
        return compact, _save(figure) if rasterized else compact


def _save(figure: Figure) -> str:
    stream = io.StringIO()
    figure.savefig(stream, format="svg", dpi=200, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return '<svg class="metaid-figure"' + stream.getvalue().partition("<svg")[2]
