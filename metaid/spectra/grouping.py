"""Grouping scans into features: a feature's MS/MS scans are merged, and one survey (MS1) scan is kept with them."""

from dataclasses import replace
from typing import Any

import numpy as np

from metaid.core.columns import FloatArray, IntArray, Ragged
from metaid.spectra.features import OK, Features
from metaid.spectra.peaks import merge_peaks
from metaid.spectra.scans import Scans

# Survey peaks are kept this far from the precursor, which reaches its isotopes and its other common adducts.
SURVEY_WINDOW_DA = 65.0
# Scans that share an id but not a precursor are different features, as in files joined with `cat`.
SAME_PRECURSOR_DA = 0.05

# Fields that a feature takes from any of its scans, if its leading scan lacks them.
_SHARED = ("precursor_mz", "polarity", "charge", "adduct", "rt_s", "ccs", "name", "formula", "smiles", "inchikey")
_NO_SURVEY = -1


def group_scans(scans: Scans) -> tuple[Features, IntArray]:
    """Group scans into features, in the order of their first scans. Also returns the file number of each feature.

    The columns of `scans` are changed in place.
    """
    table = scans.features
    groups = _find_groups(scans)
    first = np.ones(len(scans), bool)
    first[[row for rows in groups for row in rows[1:]]] = False
    # A feature is known by the row of its first scan. Its leader is the scan whose fields it takes.
    leader = np.arange(len(scans))
    survey = np.full(len(scans), _NO_SURVEY)
    merged_into = np.where(scans.level != 1, leader, -1)  # the feature that gets each scan's peaks, or -1
    for rows in groups:
        leader[rows[0]], fragments, survey[rows[0]] = _assign_roles(scans, rows)
        merged_into[rows] = -1
        merged_into[fragments] = rows[0]

    leader, survey = leader[first], survey[first]
    members = np.flatnonzero(merged_into >= 0)
    members = members[np.argsort(merged_into[members], kind="stable")]
    counts = np.bincount(merged_into[members], minlength=len(scans))[first]
    mz, intensity = table.mz, table.intensity
    if len(members) < len(scans) or groups:
        mz, intensity = merge_peaks(mz.take(members), intensity.take(members), counts)
    ms1_mz, ms1_intensity = _cut_surveys(table, survey, table.precursor_mz[leader])
    peaks: dict[str, Any] = {"mz": mz, "intensity": intensity, "ms1_mz": ms1_mz, "ms1_intensity": ms1_intensity}
    columns = {name: column[leader] for name, column in table.columns().items() if name not in peaks}
    features = replace(Features(**columns, **peaks), line=table.line[first], n_spectra=counts.astype(np.int32))
    _skip_unusable(features, scans.level[leader])
    return features, scans.file[leader]


def _find_groups(scans: Scans) -> list[list[int]]:
    """The rows of each feature that has more than one scan."""
    _, index, counts = np.unique(scans.group, return_inverse=True, return_counts=True)
    by_key: dict[int, list[list[int]]] = {}
    for row in np.flatnonzero((counts[index] > 1) & (scans.group != 0)).tolist():
        groups = by_key.setdefault(scans.group[row], [])
        if group := next((rows for rows in reversed(groups) if _may_be_same(scans.features, rows[0], row)), None):
            group.append(row)
        else:
            groups.append([row])
    return [rows for groups in by_key.values() for rows in groups if len(rows) > 1]


def _may_be_same(table: Features, a: int, b: int) -> bool:
    """Whether two scans agree in precursor, polarity and structure, as far as both state them."""
    return not (
        abs(table.precursor_mz[a] - table.precursor_mz[b]) > SAME_PRECURSOR_DA
        or table.polarity[a] * table.polarity[b] < 0
        or (table.smiles[a] and table.smiles[b] and table.smiles[a] != table.smiles[b])
    )


def _assign_roles(scans: Scans, rows: list[int]) -> tuple[int, list[int], int]:
    """The rows of a feature's leader, of its MS/MS scans to merge, and of its survey scan. Completes the leader."""
    table = scans.features
    stated = scans.level[rows].tolist()
    # A scan without a level is MS/MS, unless the feature has scans that are marked as MS/MS: then it is a survey scan.
    levels = {row: level or (1 if 2 in stated else 2) for row, level in zip(rows, stated, strict=True)}
    fragments = [row for row in rows if levels[row] == 2 and table.status[row] == OK]
    surveys = [row for row in rows if levels[row] == 1 and table.status[row] == OK]
    leader = (fragments or [row for row in rows if levels[row] != 1] or rows)[0]
    for column in (getattr(table, name) for name in _SHARED):
        if not _is_known(column[leader]):
            column[leader] = next(filter(_is_known, column[rows]), column[leader])
    if fragments:
        table.reason[leader] = " ".join(filter(None, [table.reason[leader], *_describe_left_out(table, levels)]))
    survey = _choose_survey(scans, surveys, table.precursor_mz[leader])
    if survey != _NO_SURVEY and scans.is_pattern[survey] and table.rt_s[survey] >= 0:
        table.rt_s[leader] = table.rt_s[survey]  # the apex of the feature, rather than the time of one scan
    return leader, fragments, survey


def _is_known(value: object) -> bool:
    return bool(value) and value == value  # NaN differs from itself


def _describe_left_out(table: Features, levels: dict[int, int]) -> list[str]:
    """Sentences on the scans of a feature that are damaged or beyond MS/MS, if there are any."""
    rows = [row for row, level in levels.items() if level > 2 or table.status[row] != OK]
    if not rows:
        return []
    place = f", the first on line {table.line[rows[0]]}" if table.line[rows[0]] else ""
    cause = table.reason[rows[0]] if table.status[rows[0]] != OK else "It is a later stage than MS/MS."
    return [f"Left out {len(rows)} of its {len(levels)} scans{place}.", cause]


def _choose_survey(scans: Scans, rows: list[int], precursor_mz: float) -> int:
    """Choose a survey scan: a pattern that the file gives for the feature, else where the precursor is strongest."""

    def preference(row: int) -> tuple[bool, float]:
        near = np.abs(scans.features.mz[row] - precursor_mz) < SAME_PRECURSOR_DA
        return scans.is_pattern[row], scans.features.intensity[row][near].max(initial=0)

    return rows[0] if len(rows) == 1 else max(rows, key=preference, default=_NO_SURVEY)


def _cut_surveys(table: Features, rows: IntArray, precursor_mz: FloatArray) -> tuple[Ragged, Ragged]:
    """The m/z and intensities of the survey peaks near each feature's precursor. `rows` are the survey scans."""
    has_one = rows != _NO_SURVEY
    mz, intensity = table.mz.take(rows[has_one]), table.intensity.take(rows[has_one])
    mz = Ragged(mz.values, mz.offsets[np.concatenate([[0], has_one.cumsum()])])
    near = np.abs(mz.values - precursor_mz[mz.owners]) <= SURVEY_WINDOW_DA
    return mz.where(near), mz.with_values(intensity.values).where(near)


def _skip_unusable(features: Features, level: IntArray) -> None:
    """Give a status and a reason to features that are not MS/MS, or lack peaks or a precursor.

    Their peaks stay, since a library record with a structure and an adduct can do without a precursor.
    """
    for unusable, status, reason in (
        (level == 1, "not_msms", "It is a single-stage (MS1 or electron-ionisation) spectrum, not MS/MS."),
        (level > 2, "not_msms", "It is a later stage than MS/MS (MS3 or beyond)."),
        (features.mz.lengths == 0, "no_peaks", "It has no MS/MS peaks."),
        (np.isnan(features.precursor_mz), "no_precursor", "It gives no precursor m/z."),
    ):
        rows = unusable & (features.status == OK)
        features.status[rows], features.reason[rows] = status, reason
