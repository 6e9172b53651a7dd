"""`parse`: read spectrum files, and write their features to a stage file."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import h5py

from metaid.chem import STANDARDISER
from metaid.core.errors import InputError
from metaid.inputs.spectra import open_spectra
from metaid.inputs.spectra_exclusions import read_exclusions
from metaid.inputs.spectra_files import name_inputs
from metaid.inputs.spectra_summary import ReadingSummary
from metaid.spectra.exclusion import choose_held_out, exclude_structures, labelled_queries
from metaid.spectra.features import POLARITY_NAMES, Features
from metaid.store import hdf5
from metaid.store.atomic import naming_full_disk
from metaid.store.outputs import create_stage, is_current
from metaid.store.recipe import Recipe, Source, read_recipe
from metaid.store.stage import is_stage_file

log = logging.getLogger(__name__)

_SIGNS = {name or None: sign for sign, name in POLARITY_NAMES.items()}


@dataclass(frozen=True)
class HoldOut:
    """A share of a library's structures, to be excluded from it and written to a file of labelled queries."""

    share: float
    output: Path
    seed: int = 0


def parse_spectra(
    inputs: Sequence[Path],
    output: Path,
    *,
    exclude: Sequence[Path] = (),
    polarity: str | None = None,
    hold_out: HoldOut | None = None,
    jobs: int | None = None,
    force: bool = False,
) -> None:
    """Read files, folders and archives of spectra, and write one row for every feature, usable or not.

    `exclude` names structure files whose compounds are dropped. `polarity`, `positive` or `negative`, is that of
    spectra that do not state one.
    """
    _check_arguments(inputs, output, polarity, hold_out)
    named = name_inputs(inputs)
    recipes = _make_recipes(named, output, exclude, polarity, hold_out)
    up_to_date = [is_current(path, recipe, force) for path, recipe in recipes.items()]  # each output is checked
    if all(up_to_date):
        return
    excluded = read_exclusions(exclude, jobs)
    output.parent.mkdir(parents=True, exist_ok=True)
    with naming_full_disk(output), ExitStack() as stack:
        spectra = stack.enter_context(open_spectra(named, output.parent, _SIGNS[polarity], jobs))
        held = choose_held_out(spectra.skeletons() - excluded, hold_out.share, hold_out.seed) if hold_out else set()
        files = {path: stack.enter_context(create_stage(path, recipe)) for path, recipe in recipes.items()}
        summary = ReadingSummary()
        n_queries = 0
        for features in spectra.feature_blocks(withheld=excluded | held):
            features = exclude_structures(features, excluded, "Its structure is among those to exclude.")
            if hold_out:
                queries = labelled_queries(features, held, spectra.structures)
                _append(files[hold_out.output], queries)
                n_queries += len(queries)
                features = exclude_structures(features, held, "Its structure is held out as a query.")
            _append(files[output], features)
            summary.add(features)
        summary.report(output)
        if hold_out and not n_queries:
            raise InputError("No held-out structure has a usable spectrum. Give --hold-out a larger share.")
    if hold_out:
        log.info("Held out %d spectra of %d structures in %s.", n_queries, len(held), hold_out.output)


def _check_arguments(inputs: Sequence[Path], output: Path, polarity: str | None, hold_out: HoldOut | None) -> None:
    if polarity not in _SIGNS:
        raise InputError(f"The polarity is {polarity!r}, but must be 'positive' or 'negative'.")
    if hold_out and not 0 < hold_out.share < 1:
        raise InputError(f"The share to hold out is {hold_out.share}, but must lie between 0 and 1.")
    if hold_out and hold_out.output.resolve() == output.resolve():
        raise InputError(f"{output} is named for both the library and its held-out queries. Give two names.")
    for path in filter(is_stage_file, inputs):
        read_recipe(path)  # refuses the HDF5 files of other programs as such
        raise InputError(f"{path} is a stage file, not a file of spectra. `metaid info` tells what it holds.")


def _make_recipes(
    named: dict[str, Path], output: Path, exclude: Sequence[Path], polarity: str | None, hold_out: HoldOut | None
) -> dict[Path, Recipe]:
    sources = [Source.of("spectra", path) for path in named.values()] + [Source.of("exclude", path) for path in exclude]
    parameters: dict[str, object] = {"names": list(named), "polarity": polarity, "standardiser": STANDARDISER}
    if hold_out is None:
        return {output: Recipe("spectra", parameters, sources)}
    parameters |= {"hold_out": hold_out.share, "seed": hold_out.seed}
    parts = {output: "library", hold_out.output: "queries"}
    return {path: Recipe("spectra", parameters | {"part": part}, sources) for path, part in parts.items()}


def _append(file: h5py.File, features: Features) -> None:
    for name, column in features.columns().items():
        # Measured peaks are nearly random bits: deflating them would save a quarter of the file and double the time.
        hdf5.write(file.require_group("features"), name, column, level=0 if name in ("mz", "intensity") else 1)
