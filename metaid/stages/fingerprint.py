"""The fingerprint stage: the substructures of a library's compounds, or an index of structure files."""

import logging
from collections.abc import Sequence
from pathlib import Path

import h5py

from metaid.chem import STANDARDISER
from metaid.core.errors import InputError
from metaid.core.shard import WHOLE, Shard, owns
from metaid.fingerprints.substructures import FINGERPRINTER
from metaid.properties.retention import Times
from metaid.stages.index import index_structures
from metaid.store import hdf5
from metaid.store.outputs import create_stage, is_current
from metaid.store.recipe import Recipe, Source
from metaid.store.stage import is_stage_file, open_stage
from metaid.store.training import read_library_compounds, write_library_fingerprints
from metaid.training.library_fingerprints import ClassifiedStructures, LibraryFingerprints, classify_structures

log = logging.getLogger(__name__)


def compute_fingerprints(
    inputs: Sequence[Path],
    output: Path,
    *,
    compact: bool = False,
    shard: Shard = WHOLE,
    jobs: int | None = None,
    force: bool = False,
) -> None:
    """From one parsed library, the fingerprints to train on; from structure files, a database."""
    if not any(map(is_stage_file, inputs)):
        index_structures(inputs, output, compact=compact, shard=shard, jobs=jobs, force=force)
    elif len(inputs) > 1 or compact:
        raise InputError("Give one parsed library alone, or else structure files. --compact is for structure files.")
    else:
        _fingerprint_library(inputs[0], output, shard, jobs, force)


def join_fingerprints(shards: Sequence[Path], target: h5py.File) -> None:
    """Merge the shards of a library's fingerprints. Every shard has all the retention times."""
    parts = []
    for shard in shards:
        with open_stage(shard) as file:
            parts.append(hdf5.read(file, "described", ClassifiedStructures))
            times = hdf5.read(file, "times", Times)
    hdf5.write(target, "times", times)
    _write_whole(ClassifiedStructures.concatenate(parts), target)


def _fingerprint_library(library: Path, output: Path, shard: Shard, jobs: int | None, force: bool) -> None:
    smiles, times = read_library_compounds(library)
    if not smiles:
        raise InputError(f"{library} has no record with a usable structure. A library needs SMILES or InChI fields.")
    parameters = {"standardiser": STANDARDISER, "fingerprinter": FINGERPRINTER}
    recipe = Recipe("fingerprints", parameters, [Source.of("spectra", library)], shard)
    if is_current(output, recipe, force):
        return
    classified = classify_structures([text for number, text in enumerate(smiles) if owns(shard, number)], jobs)
    with create_stage(output, recipe) as file:
        hdf5.write(file, "times", times)
        if shard == WHOLE:
            _write_whole(classified, file)
        else:
            hdf5.write(file, "described", classified)


def _write_whole(classified: ClassifiedStructures, file: h5py.File) -> None:
    library = LibraryFingerprints.of(classified)
    write_library_fingerprints(file, library)
    log.info(
        "Found %s substructure bits in %s structures.", f"{len(library.vocabulary):,}", f"{len(library.structures):,}"
    )
