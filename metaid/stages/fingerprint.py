"""The fingerprint stage: the substructures of a library's compounds, or an index of structure files."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import h5py

from metaid.chem import STANDARDISER
from metaid.core.columns import Array, Table
from metaid.core.errors import InputError
from metaid.core.parallel import map_processes, progress
from metaid.core.shard import WHOLE, Shard, owns
from metaid.fingerprints.structures import Structures, merge_isomers, tabulate
from metaid.fingerprints.substructures import FINGERPRINTER, probe
from metaid.fingerprints.vocabulary import list_substructures
from metaid.properties.classes import DEFINITIONS, classify
from metaid.properties.retention import Times
from metaid.spectra.features import OK
from metaid.stages.index import index_structures
from metaid.store import hdf5
from metaid.store.stage import Recipe, Source, create_stage, is_current, is_stage_file, open_stage

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Described(Table):
    structure: Structures
    classes: Array  # bool (structures, classes)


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
    parts = []
    for shard in shards:
        with open_stage(shard) as file:
            parts.append(hdf5.read(file, "described", _Described))
            times = hdf5.read(file, "times", Times)
    hdf5.write(target, "times", times)
    _write_whole(_Described.concatenate(parts), target)


def _fingerprint_library(library: Path, output: Path, shard: Shard, jobs: int | None, force: bool) -> None:
    with open_stage(library, "spectra") as file:
        smiles = sorted(set(hdf5.read_column(file, "features/smiles")) - {""})
        status, *timed = (
            hdf5.read_column(file["features"], n) for n in ("status", "inchikey", "chromatography", "rt_s")
        )
    if not smiles:
        raise InputError(f"{library} has no record with a usable structure. A library needs SMILES or InChI fields.")
    parameters = {"standardiser": STANDARDISER, "fingerprinter": FINGERPRINTER}
    recipe = Recipe("fingerprints", parameters, [Source.of("spectra", library)], shard)
    if is_current(output, recipe, force):
        return
    own = [text for number, text in enumerate(smiles) if owns(shard, number)]
    parts = progress(map_processes(_describe, batched(own, 250, strict=False), jobs), "Fingerprints")
    described = _Described.concatenate([_describe([]), *parts])
    with create_stage(output, recipe) as file:
        hdf5.write(file, "times", Times.of(*(column[(status == OK) & (timed[-1] > 0)] for column in timed)))
        if shard == WHOLE:
            _write_whole(described, file)
        else:
            hdf5.write(file, "described", described)


def _write_whole(described: _Described, file: h5py.File) -> None:
    structures, row = merge_isomers(described.structure), {s: n for n, s in enumerate(described.structure.smiles)}
    hdf5.write(file, "in_class", described.classes[[row[smiles] for smiles in structures.smiles]])
    file.attrs["classes"] = json.dumps(DEFINITIONS)
    vocabulary = list_substructures(structures.fingerprints, list(structures.smiles))
    file.attrs["probe"] = probe()
    hdf5.write(file, "structures", structures)
    hdf5.write(file, "vocabulary", vocabulary)
    hdf5.write(file, "bits", vocabulary.bits_of(structures.fingerprints))
    log.info("Found %s substructure bits in %s structures.", f"{len(vocabulary):,}", f"{len(structures):,}")


def _describe(smiles: Sequence[str]) -> _Described:
    structures = tabulate(smiles)[0].described()
    return _Described(structures, classify(list(structures.smiles)))
