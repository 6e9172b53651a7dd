"""The user's reference spectra and standards, made ready for ranking."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from metaid.core.columns import texts
from metaid.core.errors import InputError
from metaid.fingerprints.structures import tabulate
from metaid.formats.structures.measurements import read_standards
from metaid.inputs.measured import identify_measured
from metaid.properties.regression import Regressor, sample
from metaid.rank.candidates import short_keys
from metaid.rank.evidence.run import Standards
from metaid.spectra.features import OK, Features
from metaid.store import hdf5
from metaid.store.stage import open_stage

_MOST_ANCHORS = 1000


def read_library(parsed: Sequence[Path]) -> Features:
    """The usable records of parsed libraries."""
    parts = []
    for path in parsed:
        with open_stage(path, "spectra") as file:
            records = hdf5.read(file, "features", Features)
        parts.append(records.take(records.status == OK))
    return Features.concatenate(parts)


def gather_standards(path: Path | None, library: Features | None, retention: Regressor, jobs: int | None) -> Standards:
    """The standards of a `--standards` file, and of a library whose times are from the run's method."""
    timed: dict[tuple[str, float], str] = {}
    if path:
        structures, rows, measured = identify_measured(path, read_standards(path), jobs)
        timed |= {
            (structures.smiles[row], one.value): structures.inchikey[row]
            for row, one in zip(rows, measured, strict=True)
        }
    if library is not None:
        library = library.take((library.smiles != "") & (library.rt_s > 0))
        if not len(library):
            raise InputError("--same-method: no record of the library has both a structure and a retention time.")
        records = zip(library.smiles, library.rt_s.round(), library.inchikey, strict=True)
        timed |= {(smiles, time): inchikey for smiles, time, inchikey in records}
    smiles, rt_s = texts(text for text, _ in timed), np.array([time for _, time in timed])
    first = np.unique(smiles, return_index=True)[1]
    anchors = first[sample(len(first), _MOST_ANCHORS)]
    structures, refusals = tabulate(list(smiles[anchors]))
    heads = np.full((len(timed), retention.weights.shape[1]), np.nan, np.float32)
    heads[anchors[np.array([not refusal for refusal in refusals], bool)]] = retention.predict(structures.described())
    return Standards(short_keys(texts(timed.values()).astype("S14")), rt_s, heads)
