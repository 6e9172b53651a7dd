"""Drawings of fragmentation trees, for the report and for SVG files.

A tree grows from left to right. An ion's first child continues its row, so that a chain of losses reads as a line.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from html import escape

from metaid.formats.export.values import one_line
from metaid.results.records import Result, Tree, formula_texts

# Sizes in pixels.
_LETTER_WIDTH = 7.4
_ROW_HEIGHT = 44
_TITLE_HEIGHT = 34
_MARGIN = 6
_BOX_HEIGHT = 34
_MIN_BOX_WIDTH = 66
_BOX_PADDING = 14
_EDGE_PADDING = 26
_ELBOW = 9  # how far an edge runs to the right before it turns down

_COUNT = re.compile(r"\d+")
_SUBSCRIPTS = str.maketrans("0123456789-", "₀₁₂₃₄₅₆₇₈₉+")
_FRAME = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {0} {1}" width="{0}" height="{1}" '
    'font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#1c2530">{2}</svg>'
)


@dataclass(frozen=True)
class TreeDrawing:
    """The shapes of a drawn tree, and the size that they take in pixels."""

    width: int
    height: int
    shapes: str  # SVG elements, which hold no text of the user's


def draw_tree(tree: Tree) -> TreeDrawing:
    """Draw a box for each ion and an edge for each loss. Boxes are in vertex order, and darker for stronger peaks."""
    parents = tree.parent.tolist()
    formulas = formula_texts(tree.ions)
    losses = tree.losses
    columns, rows = lay_out(parents, tree.mz.tolist())
    widths = [_MIN_BOX_WIDTH] * (max(columns) + 1)  # of each column's boxes
    gaps = [0] * len(widths)  # before each column, for the labels of the losses
    for column, formula, loss in zip(columns, formulas, losses, strict=True):
        widths[column] = max(widths[column], _text_width(formula + tree.sign) + _BOX_PADDING)
        gaps[column] = max(gaps[column], _text_width("-" + loss) + _EDGE_PADDING if loss else _MARGIN)
    lefts = [sum(widths[:column]) + sum(gaps[: column + 1]) for column in range(len(widths))]
    middles = [_MARGIN + _BOX_HEIGHT // 2 + row * _ROW_HEIGHT for row in rows]
    sign = "\N{SUPERSCRIPT PLUS SIGN}" if tree.sign == "+" else "\N{SUPERSCRIPT MINUS}"
    edges, labels, boxes = [], [], []
    for vertex, (mz, intensity) in enumerate(zip(tree.mz.tolist(), tree.intensity.tolist(), strict=True)):
        column, y = columns[vertex], middles[vertex]
        x, width = lefts[column], widths[column]
        if column:
            start = x - gaps[column]
            edges.append(f"M{start} {middles[parents[vertex]]}h{_ELBOW}V{y}H{x}")
            labels.append(f'<text x="{(start + _ELBOW + x) // 2}" y="{y - 5}">\u2212{_typeset(losses[vertex])}</text>')
        boxes.append(
            f'<g class="ion" transform="translate({x + width // 2} {y})"><rect x="{-(width // 2)}" '
            f'y="{-_BOX_HEIGHT // 2}" width="{width}" height="{_BOX_HEIGHT}" rx="5" stroke="#7fa9c4" fill="#0072b2" '
            f'fill-opacity="{0.4 * min(intensity, 1) ** 0.5:.2f}"/><text y="-2">{_typeset(formulas[vertex])}{sign}'
            f'</text><text y="12" font-size="10.5">{mz:.4f}</text></g>'
        )
    return TreeDrawing(
        lefts[-1] + widths[-1] + _MARGIN,
        max(middles) + _BOX_HEIGHT // 2 + _MARGIN,
        f'<g text-anchor="middle"><path d="{"".join(edges)}" fill="none" stroke="#9aa7b4"/>'
        f'<g font-size="11" fill="#5d6b7a">{"".join(labels)}</g>{"".join(boxes)}</g>',
    )


def lay_out(parents: list[int], mz: list[float]) -> tuple[list[int], list[int]]:
    """Give each vertex a column and a row. Every leaf has a row of its own, and heavier children come first."""
    leaves = [0] * len(parents)  # in the subtree of each vertex
    for vertex in reversed(range(len(parents))):
        leaves[vertex] = leaves[vertex] or 1
        if vertex:
            leaves[parents[vertex]] += leaves[vertex]
    columns = [0] * len(parents)
    rows = [0] * len(parents)
    free_row = [0] * len(parents)  # for the next child of each vertex
    for vertex in sorted(range(1, len(parents)), key=lambda vertex: (parents[vertex], -mz[vertex])):
        parent = parents[vertex]
        columns[vertex] = columns[parent] + 1
        rows[vertex] = free_row[vertex] = free_row[parent]
        free_row[parent] += leaves[vertex]
    return columns, rows


def tree_svg(tree: Tree) -> str:
    """An SVG image of one tree."""
    drawing = draw_tree(tree)
    return _FRAME.format(drawing.width, drawing.height, drawing.shapes)


def sheet_svg(ranked: Iterable[tuple[Result, int, Tree]]) -> str:
    """An SVG image of each (feature, rank, tree), one below the other under a title."""
    parts = []
    width, top = 1, 0
    for result, rank, tree in ranked:
        title = one_line(f"{result.feature_id} ({result.source}): {tree.formula} {tree.adduct}, rank {rank}")
        drawing = draw_tree(tree)
        parts.append(
            f'\n<g transform="translate(0 {top + _TITLE_HEIGHT})"><text x="{_MARGIN}" y="-8" font-weight="bold">'
            f"{escape(title)}</text>{drawing.shapes}</g>"
        )
        width = max(width, drawing.width, round(len(title) * _LETTER_WIDTH) + 2 * _MARGIN)
        top += _TITLE_HEIGHT + drawing.height
    return _FRAME.format(width, max(top, 1), '<rect width="100%" height="100%" fill="#fff"/>' + "".join(parts)) + "\n"


@lru_cache(maxsize=1 << 16)
def _typeset(formula: str) -> str:
    """Write counts as subscripts. A loss is shown after a minus sign, so the loss `Na-H` becomes `Na+H`."""
    return formula.translate(_SUBSCRIPTS)


@lru_cache(maxsize=1 << 16)
def _text_width(formula: str) -> int:
    """Estimate a formula's width in pixels. Its subscripts are narrower than its letters."""
    letters = len(_COUNT.sub("", formula))
    return round(_LETTER_WIDTH * (1.1 * letters + 0.7 * (len(formula) - letters)))
