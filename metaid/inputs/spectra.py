"""Spectrum files to features, in two passes that each hold only a block of scans in memory.

The first pass reads the files, and copies their scans to a temporary file, the spool. It learns what only a whole file
can tell: the polarity and time unit of scans that state none, which ids repeat, and where each feature's scans end.
The second pass reads the spool, and turns the scans into features.
"""

import pickle
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import IO

import numpy as np

from metaid import data
from metaid.chem.structure import skeleton
from metaid.core.columns import IntArray
from metaid.core.errors import InputError
from metaid.core.parallel import progress
from metaid.inputs.spectra_files import read_scan_blocks
from metaid.spectra.blocks import keep_groups_whole
from metaid.spectra.census import FileCensus, FileDefaults, fill_provenance
from metaid.spectra.feature_ids import FeatureIds
from metaid.spectra.features import Features
from metaid.spectra.grouping import group_scans
from metaid.spectra.labels import Label, Notations, apply_labels, standardise_all
from metaid.spectra.polarity import Markers
from metaid.spectra.scans import Scans, hash_keys

_MARKERS = Path(data.__file__).with_name("polarity.tsv")


@dataclass(frozen=True)
class SpooledSpectra:
    """The result of the first pass. `groups` and `ids` take 16 bytes of memory for each scan."""

    spool: IO[bytes]  # pickled blocks of scans; the file has no name, so only this process writes it
    groups: list[IntArray]  # `Scans.group` of each block
    ids: FeatureIds
    defaults: FileDefaults
    labels: dict[Notations, Label]

    @cached_property
    def structures(self) -> set[tuple[str, str]]:
        """The standardised SMILES and InChIKey of every valid structure that the spectra are labelled with."""
        return {(label.smiles, label.inchikey) for label in self.labels.values() if label.smiles}

    def skeletons(self) -> set[str]:
        """The first InChIKey blocks of `structures`."""
        return {skeleton(inchikey) for _, inchikey in self.structures}

    def feature_blocks(self, withheld: set[str]) -> Iterator[Features]:
        """The second pass, which can be made once: every feature, in input order.

        `withheld` holds the skeletons that the caller will exclude or hold out. See `apply_labels`.
        """
        for scans in keep_groups_whole(self._read_spool(), self.groups):
            self.defaults.convert_times(scans)
            apply_labels(scans, self.labels, withheld)
            features, file = group_scans(scans)
            self.defaults.fill_polarity(features, file)
            self.ids.make_unique(features, file)
            fill_provenance(features)
            yield features

    def _read_spool(self) -> Iterator[Scans]:
        self.spool.seek(0)
        for _ in self.groups:
            yield pickle.load(self.spool)


@contextmanager
def open_spectra(inputs: dict[str, Path], folder: Path, polarity: int, jobs: int | None) -> Iterator[SpooledSpectra]:
    """Make the first pass over the inputs of `name_inputs`, with the spool in `folder`.

    `polarity` is the user's, for scans that state none: 1, -1, or 0 to infer it.
    """
    with tempfile.TemporaryFile(dir=folder) as spool:
        yield _first_pass(inputs, spool, polarity, jobs)


@cache
def load_markers() -> Markers:
    """The bundled fragment masses from which polarity is inferred."""
    from metaid.chem.formula import formula_mass, parse_formula  # slow to import, and seldom needed here

    lines = _MARKERS.read_text().splitlines()[1:]
    rows = sorted((float(formula_mass(parse_formula(ion))), float(weight)) for ion, weight in map(str.split, lines))
    return Markers(*np.array(rows).T)


def _first_pass(inputs: dict[str, Path], spool: IO[bytes], polarity: int, jobs: int | None) -> SpooledSpectra:
    census = FileCensus(load_markers)
    groups, id_hashes = [], []
    notations: dict[Notations, None] = {}  # an ordered set
    for scans in progress(read_scan_blocks(inputs), "reading"):
        census.observe(scans)
        groups.append(scans.group)
        id_hashes.append(hash_keys(scans.file, scans.features.feature_id))
        notations |= dict.fromkeys(zip(scans.features.smiles, scans.inchi, strict=True))
        pickle.dump(scans, spool, pickle.HIGHEST_PROTOCOL)
    if not groups:
        raise InputError(f"Found no MS/MS spectra in {', '.join(str(path) for path in inputs.values())}.")
    defaults = census.settle(polarity)
    labels = standardise_all(notations, jobs)
    return SpooledSpectra(spool, groups, FeatureIds(np.concatenate(id_hashes)), defaults, labels)
