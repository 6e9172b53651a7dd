"""Stage functions want `Path`s and sequences. Callers of the Python API may give text, and one item for a list."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import wraps
from os import PathLike
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints


def accept_text(function: Callable[..., Any]) -> Callable[..., Any]:
    signature, hints = inspect.signature(function), get_type_hints(function)

    @wraps(function)
    def convert_and_call(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs).arguments
        return function(**{name: _convert(value, hints[name]) for name, value in given.items()})

    return convert_and_call


def _convert(value: Any, hint: Any) -> Any:
    """Where text is allowed, as for `default`, it stays text."""
    if get_origin(hint) is Sequence:
        items = [value] if isinstance(value, str | int | PathLike) else value
        return [_convert(item, get_args(hint)[0]) for item in items]
    if is_dataclass(value) and not isinstance(value, type):
        hints = get_type_hints(type(value))
        return replace(value, **{f.name: _convert(getattr(value, f.name), hints[f.name]) for f in fields(value)})
    if hint is str and isinstance(value, int):
        return str(value)  # a feature's id
    kinds = get_args(hint) or (hint,)
    return (
        Path(value) if Path in kinds and value is not None and not (str in kinds and isinstance(value, str)) else value
    )
