"""The fingerprint stage: the substructures of a library's compounds, or an index of structure files."""

import logging
from collections.abc import Sequence
from pathlib import Path

from metaid.chem.structure import STANDARDISER
from metaid.errors import InputError
from metaid.features import OK
from metaid.fingerprints.structures import Structures, merge_isomers, tabulate
from metaid.fingerprints.substructures import FINGERPRINTER, probe
from metaid.fingerprints.vocabulary import list_substructures
from metaid.parallel import batches, map_processes, progress
from metaid.stages.index import index_structures
from metaid.store import hdf5
from metaid.store.stage import Recipe, Source, create_stage, is_current, is_stage_file, open_stage

log = logging.getLogger(__name__)


def compute_fingerprints(
    inputs: Sequence[Path], output: Path, *, compact: bool = False, jobs: int | None = None, force: bool = False
) -> None:
    """From one parsed library, the fingerprints to train on; from structure files, a database."""
    if not any(map(is_stage_file, inputs)):
        index_structures(inputs, output, compact=compact, jobs=jobs, force=force)
    elif len(inputs) > 1 or compact:
        raise InputError("Give one parsed library alone, or else structure files. --compact is for structure files.")
    else:
        _fingerprint_library(inputs[0], output, jobs, force)


def _fingerprint_library(library: Path, output: Path, jobs: int | None, force: bool) -> None:
    with open_stage(library, "spectra") as file:
        usable = hdf5.read_column(file, "features/status") == OK
        smiles = sorted(set(hdf5.read_column(file, "features/smiles")[usable]) - {""})
    parameters = {"standardiser": STANDARDISER, "fingerprinter": FINGERPRINTER}
    recipe = Recipe("fingerprints", parameters, [Source.of("spectra", library)])
    if is_current(output, recipe, force):
        return
    parts = list(progress(map_processes(_describe, batches(smiles, 250), jobs), "Fingerprints"))
    if not sum(map(len, parts)):
        raise InputError(f"{library} has no record with a usable structure. A library needs SMILES or InChI fields.")
    structures = merge_isomers(Structures.concatenate(parts))
    vocabulary = list_substructures(structures.fingerprints, list(structures.smiles))
    with create_stage(output, recipe) as file:
        file.attrs["probe"] = probe()
        hdf5.write(file, "structures", structures)
        hdf5.write(file, "vocabulary", vocabulary)
        hdf5.write(file, "bits", vocabulary.bits_of(structures.fingerprints))
    log.info("Found %s substructure bits in %s structures.", f"{len(vocabulary):,}", f"{len(structures):,}")


def _describe(smiles: list[str]) -> Structures:
    return tabulate(smiles)[0].described()
