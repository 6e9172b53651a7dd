"""Scans: spectra as a file gives them, before those of one feature are brought together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from operator import attrgetter

import numpy as np

from metaid.core.columns import Array, BoolArray, FloatArray, IntArray, Ragged, Table, TextArray, offsets_of, texts
from metaid.spectra.features import OK, Features
from metaid.spectra.peaks import tidy_peaks

# Profile survey scans of time-of-flight instruments, the largest real spectra, have up to about a million points.
MAX_PEAKS = 2_000_000
_MAX_RUN_MIN = 100.0  # chromatographic runs of small molecules are shorter
NO_PEAKS = np.zeros((0, 2))
IMPOSSIBLE_PEAK = "A peak has a negative, infinite or missing m/z or intensity."


@dataclass(slots=True)
class Scan:
    """One spectrum and what its file says about it. Fields without a comment are as in `Features`."""

    line: int
    peaks: FloatArray  # (n, 2): m/z and intensity, as written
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
        """Mark the scan as unusable. The first reason given is the one that is kept."""
        if self.status == OK:
            self.status, self.reason = status, reason

    def remark(self, sentence: str) -> None:
        """Add a sentence to `reason`, without changing the status."""
        self.reason = f"{self.reason} {sentence}".lstrip()


@dataclass(slots=True)
class RunScan(Scan):
    """A scan of a raw run, with how it was acquired. That serves to group the scans, and is not stored."""

    window: tuple[float, float] = (0.0, 0.0)  # the centre and width of the isolation window; 0 if unknown
    mass_range: tuple[float, float] | None = None
    faims_voltage: str = ""  # as stated
    mobility: float = math.nan  # inverse reduced mobility or drift time: only ratios matter
    has_slices: bool = False  # each ion is listed once for each mobility at which it was seen


@dataclass(frozen=True)
class Scans(Table):
    """Scans as columns, with tidy peaks. Survey scans, too, have theirs in `features.mz`."""

    features: Features
    file: IntArray  # int32: the number of the scan's file
    group: IntArray  # int64: a hash of the file and the group, or 0
    level: IntArray  # int8
    rt_unitless: FloatArray  # float64
    inchi: TextArray
    is_pattern: BoolArray


_SCAN_FIELDS = [field.name for field in fields(Scan)]
_TYPES: dict[str, type] = {"line": np.int64, "level": np.int8, "polarity": np.int8, "charge": np.int8}
_TYPES |= dict.fromkeys(["precursor_mz", "rt_s", "rt_unitless", "ccs"], np.float64)
_TYPES |= dict.fromkeys(["is_profile", "is_pattern"], np.bool_)


def guess_time_unit_s(latest: float) -> float:
    """The unit, in seconds, of retention times that state none: minutes, unless the latest would then be too late."""
    return 1.0 if latest > _MAX_RUN_MIN else 60.0


def hash_keys(files: IntArray, keys: Sequence[str] | TextArray) -> IntArray:
    """A hash of each (file, key), since all the keys would take too much memory. Valid in this process only."""
    return np.fromiter(map(hash, zip(files.tolist(), keys, strict=True)), np.int64, len(keys))


def tabulate(scans: Sequence[Scan], files: Sequence[int]) -> Scans:
    """Turn one or more scans into a table. Scans with impossible peaks are skipped, and profiles centroided."""
    values = dict(zip(_SCAN_FIELDS, zip(*map(attrgetter(*_SCAN_FIELDS), scans), strict=True), strict=True))
    peaks = values.pop("peaks")
    columns: dict[str, Array] = {
        name: np.array(v, _TYPES[name]) if name in _TYPES else texts(v) for name, v in values.items()
    }
    written = Ragged(np.concatenate(peaks), offsets_of(list(map(len, peaks))))
    mz, intensity, is_valid = tidy_peaks(written, columns.pop("is_profile"))
    invalid = ~is_valid & (columns["status"] == OK)
    columns["status"][invalid] = "bad_record"
    columns["reason"][invalid] = IMPOSSIBLE_PEAK

    file = np.array(files, np.int32)
    group = columns.pop("group")
    scan_columns = {field.name: columns.pop(field.name) for field in fields(Scans) if field.name in columns}
    empty = np.zeros(len(scans) + 1, np.int64)
    features = Features(
        **columns,
        n_spectra=np.ones(len(scans), np.int32),
        mz=mz,
        intensity=intensity,
        ms1_mz=Ragged(mz.values[:0], empty),
        ms1_intensity=Ragged(intensity.values[:0], empty),
    )
    return Scans(features, file, np.where(group != "", hash_keys(file, group), 0), **scan_columns)
