"""The response of a study: the metadata column that a method explains, as numbers or classes."""

import re

import numpy as np

from metaid.core.errors import InputError
from metaid.formats.common.text import normalise_key
from metaid.formats.tables.quantities import is_number
from metaid.inputs.sample_sheet import SampleSheet, list_names
from metaid.stats.study import Response, ResponseKind

_CONTROL = re.compile(r"controls?|ctrl?|healthy|normal|wt|wildtype|mock|placebo|vehicle|untreated|baseline|pre|before")


def default_response(sheet: SampleSheet, kind: ResponseKind) -> str | None:
    """The response if the user names none: the only column, or the class column of MS-DIAL or MetaboAnalyst."""
    names = list(sheet.columns)
    if len(names) != 1:
        names = [name for name in names if name.lower() in {"class", "label"}]
    if kind == "optional":  # only a complete column, since samples without a value would be left out
        usable = len(names) == 1 and all(cells := sheet.column(names[0])) and len(set(cells)) > 1
        return names[0] if usable else None
    if len(names) != 1:
        cure = f"one of: {list_names(sheet.columns)}" if sheet.columns else "a column of --metadata"
        raise InputError(f"This method needs to know what to explain. Give --response with {cure}.")
    return names[0]


def make_response(sheet: SampleSheet, name: str, kind: ResponseKind, reference: str | None) -> Response:
    """Read the column `name` as the kind of response that a method takes.

    If the method takes both numbers and classes, a numeric column with more than two values is read as numbers. The
    default reference class is one that is named like a control, or else the first in natural order.
    """
    cells = sheet.labels(name)
    classes = sorted(set(cells), key=_natural_sort_key)
    if len(classes) < 2:
        raise InputError(f"{sheet.origin}: '{name}' is {classes[0]} for every sample, so there is nothing to compare.")
    numeric = 2 * sum(map(is_number, cells)) > len(cells)  # by majority, so that a typo is reported as one
    if not numeric:
        problem = f"'{name}' holds {len(classes)} classes ({list_names(classes)}), but this method takes numbers"
        if kind == "numbers":
            raise InputError(f"{problem}. Use metaid stats plsda.")
        if kind == "single" and len(classes) > 2:
            raise InputError(f"{problem} or two classes. Use metaid stats plsda, or --keep two.")
    if kind == "numbers" or (kind != "classes" and numeric and len(classes) > 2):
        return Response(name, sheet.numbers(name))
    if reference is None:
        reference = next((one for one in classes if _CONTROL.fullmatch(normalise_key(one))), classes[0])
    if reference.casefold() not in [one.casefold() for one in classes]:
        raise InputError(f"--reference {reference} is not a class of '{name}'. There are: {list_names(classes)}.")
    classes.sort(key=lambda one: one.casefold() != reference.casefold())
    return Response(name, np.array([classes.index(cell) for cell in cells]), tuple(classes))


def _natural_sort_key(text: str) -> list[str | int]:
    """A key that sorts "day 2" before "day 10"."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", text.casefold()))]
