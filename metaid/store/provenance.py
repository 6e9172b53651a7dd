"""Finding the model, or another input, that a stage file was made with."""

from pathlib import Path

from metaid import data
from metaid.core.errors import InputError
from metaid.store.stage import Source, read_recipe


def model_source(name: str | Path) -> Source:
    path = data.model_path(name)
    read_recipe(path, "model")
    return Source.of("model", path)


def find_model(stage: Path, kind: str, given: str | Path | None) -> Source:
    """The given model if it is the one that made the stage file; else that one, where it was or beside the file."""
    used = read_recipe(stage, kind).source("model")
    if used is None:
        raise InputError(f"{stage} does not say which model made it. Make it again with --force.")
    if given is not None:
        if (source := model_source(given)).digest != used.digest:
            raise InputError(f"{stage} was made with the model {used.path}, not with {given}. Give that model.")
        return source
    if path := _locate(stage, used, data.MODEL):
        return Source("model", str(path.absolute()), used.digest)
    raise InputError(f"{stage} was made with the model {used.path}, which has moved or changed. Name it with --model.")


def find_source(stage: Path, used: Source) -> Path:
    if path := _locate(stage, used, data.STRUCTURES):
        return path
    raise InputError(f"{stage} was made from {used.path}, which has moved or changed. Put it back, or beside {stage}.")


def _locate(stage: Path, used: Source, bundled: Path) -> Path | None:
    places = Path(used.path), stage.with_name(Path(used.path).name), bundled
    return next((path for path in places if path.is_file() and Source.of(used.role, path).digest == used.digest), None)
