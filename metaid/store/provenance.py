"""Finding the model, or another input, that a stage file was made with."""

from collections.abc import Sequence
from pathlib import Path

from metaid import data
from metaid.core.errors import InputError
from metaid.store import hdf5
from metaid.store.recipe import Source, read_recipe
from metaid.store.stage import open_stage


def model_source(name: str | Path) -> Source:
    """Check that `--model` names a model, and return it as a source for a recipe."""
    path = data.model_path(name)
    read_recipe(path, "model")
    return Source.of("model", path)


def find_model(stage: Path, kind: str, given: str | Path | None) -> Source:
    """Find the model that made a stage file of the given kind.

    A model that the user has `given` must be that model. Without one, it is looked for where it was, beside the stage
    file, and among the bundled data.
    """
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
    """Find an input of a stage file where it was, beside the stage file, or as the bundled structures."""
    if path := _locate(stage, used, data.STRUCTURES):
        return path
    raise InputError(f"{stage} was made from {used.path}, which has moved or changed. Put it back, or beside {stage}.")


def refuse_overwriting_source(output: Path, stage: Path, kinds: Sequence[str]) -> None:
    """Refuse to replace a file that a stage file was made from, since that holds more than the stage file keeps.

    Later stages know the files of their spectra only by name, so for an MGF or MSP output the names are compared
    too. The stage file must then be of one of the `kinds`.
    """
    if not output.is_file():
        return
    is_source = Source.of("", output).digest in {source.digest for source in read_recipe(stage).sources}
    if output.suffix.lower() in (".mgf", ".msp"):
        with open_stage(stage, *kinds) as file:
            is_source |= output.name in {Path(name).name for name in set(hdf5.read_column(file, "features/source"))}
    if is_source:
        raise InputError(f"{output} is a file that {stage} was made from, or has its name. Give another name with -o.")


def _locate(stage: Path, used: Source, bundled: Path) -> Path | None:
    """The first of the places where a source may be that has a file with its digest."""
    places = Path(used.path), stage.with_name(Path(used.path).name), bundled
    return next((path for path in places if path.is_file() and Source.of(used.role, path).digest == used.digest), None)
