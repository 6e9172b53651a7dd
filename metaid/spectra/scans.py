"""Scans: spectra as a file gives them, before those of one feature are brought together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from operator import attrgetter

import numpy as np

from metaid.core.columns import Array, Ragged, Table, offsets_of, texts
from metaid.spectra.features import OK, Features
from metaid.spectra.peaks import tidy_peaks

# Profile survey scans of time-of-flight instruments, the largest real spectra, have up to about a million points.
MAX_PEAKS = 2_000_000
# Times without a unit are minutes, unless that would make a run longer than those of small molecules are.
MAX_RUN_MIN = 100.0
NO_PEAKS = np.zeros((0, 2))


@dataclass(slots=True)
class Scan:
    """One spectrum and what its file says about it. Fields without a comment are as in `Features`."""

    line: int
    peaks: Array  # (n, 2): m/z and intensity, as written
    feature_id: str = ""
    group: str = ""  # equal for the scans of one feature within a file; empty for a scan on its own
    level: int = 0  # 1 for a survey scan, 2 for MS/MS, 0 if the file does not say
    status: str = OK
    reason: str = ""
    precursor_mz: float = math.nan
    polarity: int = 0
    charge: int = 0
    adduct: str = ""
    rt_s: float = math.nan
    rt_unitless: float = math.nan  # minutes or seconds: the whole file decides
    ccs: float = math.nan
    name: str = ""
    formula: str = ""
    smiles: str = ""  # as stated
    inchi: str = ""
    inchikey: str = ""
    instrument: str = ""
    collision_energy: str = ""
    chromatography: str = ""
    contributor: str = ""
    licence: str = ""
    source: str = ""
    is_profile: bool = False
    is_pattern: bool = False  # a survey scan that is already reduced to this feature's ions

    def skip(self, status: str, reason: str) -> None:
        """Set the scan aside, unless it already is."""
        if self.status == OK:
            self.status, self.reason = status, reason

    def remark(self, sentence: str) -> None:
        self.reason = f"{self.reason} {sentence}".lstrip()


@dataclass(frozen=True)
class Scans(Table):
    """Scans as columns, with tidy peaks. Survey scans, too, have theirs in `features.mz`."""

    features: Features
    file: Array  # int32: the number of the scan's file
    group: Array  # int64: a hash of the file and the group, or 0
    level: Array  # int8
    rt_unitless: Array  # float64
    inchi: Array  # text
    is_pattern: Array  # bool


_NAMES = [field.name for field in fields(Scan)]
_TYPES: dict[str, type] = {"line": np.int64, "level": np.int8, "polarity": np.int8, "charge": np.int8}
_TYPES |= dict.fromkeys(["precursor_mz", "rt_s", "rt_unitless", "ccs"], np.float64)
_TYPES |= dict.fromkeys(["is_profile", "is_pattern"], np.bool_)


def hash_keys(files: Array, keys: Sequence[str] | Array) -> Array:
    """Stands in for (file, key) where a whole run's keys would take too much memory. Valid in this process only."""
    return np.fromiter(map(hash, zip(files.tolist(), keys, strict=True)), np.int64, len(keys))


def tabulate(scans: Sequence[Scan], files: Sequence[int]) -> Scans:
    """At least one scan, as a table. Scans with impossible peaks are set aside, and profile scans centroided."""
    values = dict(zip(_NAMES, zip(*map(attrgetter(*_NAMES), scans), strict=True), strict=True))
    peaks = values.pop("peaks")
    columns = {name: np.array(v, _TYPES[name]) if name in _TYPES else texts(v) for name, v in values.items()}
    written = Ragged(np.concatenate(peaks), offsets_of(list(map(len, peaks))))
    mz, intensity, is_valid = tidy_peaks(written, columns.pop("is_profile"))
    invalid = ~is_valid & (columns["status"] == OK)
    columns["status"][invalid] = "bad_record"
    columns["reason"][invalid] = "A peak has a negative, infinite or missing m/z or intensity."

    file, group = np.array(files, np.int32), columns.pop("group")
    own = {field.name: columns.pop(field.name) for field in fields(Scans) if field.name in columns}
    empty = np.zeros(len(scans) + 1, np.int64)
    features = Features(
        **columns,
        n_spectra=np.ones(len(scans), np.int32),
        mz=mz,
        intensity=intensity,
        ms1_mz=Ragged(mz.values[:0], empty),
        ms1_intensity=Ragged(intensity.values[:0], empty),
    )
    return Scans(features, file, np.where(group != "", hash_keys(file, group), 0), **own)
