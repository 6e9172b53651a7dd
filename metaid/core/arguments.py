"""Lenient arguments for the Python API: text in place of a `Path`, and one item in place of a sequence."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import wraps
from os import PathLike
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints


def accept_text(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a stage function, so that each argument is converted to the type that its annotation asks for."""
    signature, hints = inspect.signature(function), get_type_hints(function)

    @wraps(function)
    def convert_and_call(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs).arguments
        return function(**{name: _convert(value, hints[name]) for name, value in given.items()})

    return convert_and_call


def _convert(value: Any, hint: Any) -> Any:
    """Convert a value to an annotated type. Text stays text if the type allows both, as for the model `default`."""
    if get_origin(hint) is Sequence:
        items = [value] if isinstance(value, str | int | PathLike) else value
        return [_convert(item, get_args(hint)[0]) for item in items]
    if is_dataclass(value) and not isinstance(value, type):
        hints = get_type_hints(type(value))
        return replace(value, **{f.name: _convert(getattr(value, f.name), hints[f.name]) for f in fields(value)})
    if hint is str and isinstance(value, int):
        return str(value)  # a feature's id
    kinds = get_args(hint) or (hint,)
    stays_text = str in kinds and isinstance(value, str)
    if Path in kinds and value is not None and not stays_text:
        return Path(value)
    return value
