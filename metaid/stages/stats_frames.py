"""Statistics from Python: pandas DataFrames in, and DataFrames out."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from metaid.core.errors import InputError
from metaid.stages.stats import find
from metaid.stats.settings import Model, Preprocessing, Samples


def analyse_frame(
    method: str,
    table: Any,
    metadata: Any = None,
    *,
    ranks: Sequence[Path] = (),
    sets: Path | None = None,
    samples: Samples = Samples(),  # noqa: B008 (frozen)
    preprocessing: Preprocessing = Preprocessing(),  # noqa: B008
    model: Model = Model(),  # noqa: B008
    jobs: int | None = None,
) -> dict[str, Any]:
    """Analyse a DataFrame (or a list of them) as `compute_statistics` does a file, and return the tables by name.

    The frames go through the readers of files, so that they get the same checks and give the same results.
    """
    import pandas as pd  # whoever has a DataFrame has pandas

    frames = list(table) if isinstance(table, list | tuple) else [table]
    names = ["table"] if len(frames) == 1 else [f"table{number + 1}" for number in range(len(frames))]
    with TemporaryDirectory() as name:
        folder = Path(name)
        paths = [_save(frame, folder / name) for frame, name in zip(frames, names, strict=True)]
        described = None if metadata is None else _save(metadata, folder / "metadata")
        try:
            findings = find(method, paths, described, ranks, sets, samples, preprocessing, model, jobs)
        except InputError as error:
            raise InputError(str(error).replace(str(folder / "_")[:-1], "")) from None
    labels, values = findings.matrix
    matrix = pd.concat([pd.DataFrame(labels), pd.DataFrame(values, columns=findings.study.samples)], axis=1)
    return {name: pd.DataFrame(columns) for name, columns in findings.tables.items()} | {"matrix": matrix}


def _save(frame: Any, path: Path) -> Path:
    """Write a frame as text. Its index is left out if it only counts the rows and a column names them."""
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{path.name} must be a pandas DataFrame. For files, call compute_statistics.")
    if frame.empty or frame.index.nlevels > 1 or frame.columns.nlevels > 1:
        raise InputError(f"{path.name} must have rows and columns, with one level of names for each.")
    only_counts = frame.index.name is None and frame.index.dtype.kind in "iu"
    first = frame.iloc[:, 0]
    has_names = first.is_unique and (first.dtype.kind not in "iuf" or str(first.name).lower().endswith("id"))
    frame.to_csv(path, sep="\t", index=not (only_counts and has_names))
    return path
