"""A plot of one feature's values by group. A report has dozens, so they fill a template instead of using Matplotlib."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from metaid.core.columns import BoolArray, FloatArray
from metaid.report.figures import COLOURS, FAINT, INK, MUTED
from metaid.report.page import number, render
from metaid.report.stats_plots import shorten
from metaid.stats.study import Response

WIDTH, HEIGHT = 480, 270
LEFT, RIGHT, TOP, BOTTOM = 58, 470, 28, 222  # of the axes
MOST_LEVEL_LABELS = 4  # more names of classes are slanted
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread evenly


def values_svg(title: str, levels: FloatArray, imputed: BoolArray, response: Response | None, is_log10: bool) -> str:
    """Each sample's level against its class or number. Imputed values are hollow, and a class's median is a line."""
    y, y_ticks = _place(levels, BOTTOM, TOP)
    medians = []
    if response and not response.classes:
        x, x_ticks = _place(response.values, LEFT, RIGHT)
        codes = np.zeros(len(levels), int)
    else:
        names = response.classes if response else ("all samples",)
        codes = response.values if response else np.zeros(len(levels), int)
        width = (RIGHT - LEFT) / len(names)
        centres = LEFT + width * (np.arange(len(names)) + 0.5)
        offsets = np.argsort(np.lexsort([levels, codes])) * _GOLDEN_RATIO % 1 - 0.5
        x = centres[codes] + 0.5 * width * offsets
        x_ticks = list(zip(centres, map(shorten, names), strict=True))
        medians = [(at - 0.32 * width, at + 0.32 * width, np.median(y[codes == i])) for i, at in enumerate(centres)]
    return render(
        "stats_values.html",
        size=(WIDTH, HEIGHT),
        box={"left": LEFT, "right": RIGHT, "top": TOP, "bottom": BOTTOM},
        colours={"ink": INK, "muted": MUTED, "faint": FAINT},
        title=shorten(title, 48),
        points=zip(x, y, [COLOURS[code % len(COLOURS)] for code in codes], imputed, strict=True),
        any_imputed=imputed.any(),
        radius=3.5 if len(levels) <= 200 else 1.8,
        medians=medians,
        x_ticks=x_ticks,
        y_ticks=y_ticks,
        slanted=len(medians) > MOST_LEVEL_LABELS,
        x_title=shorten(response.name, 48) if response and not response.classes else "",
        y_title="log10 intensity" if is_log10 else "Value",
    )


def _place(values: FloatArray, start: float, end: float) -> tuple[FloatArray, list[tuple[float, str]]]:
    """The values' positions on an axis from `start` to `end`, and the positions and labels of its ticks."""
    margin = 0.06 * (np.ptp(values) or 1.0)
    span = [float(values.min() - margin), float(values.max() + margin)]
    ticks = [tick for tick in MaxNLocator(5).tick_values(*span) if span[0] <= tick <= span[1]]
    labelled = [(float(np.interp(tick, span, [start, end])), number(round(tick, 9) + 0.0, ".6g")) for tick in ticks]
    return np.interp(values, span, [start, end]), labelled
