"""The `fragtree` stage: formulas, adducts and fragmentation trees of queries, or the trees of a library."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import h5py
import numpy as np

from metaid.core.columns import Array, blocks
from metaid.core.errors import InputError
from metaid.core.parallel import map_processes, map_threads, progress
from metaid.core.shard import WHOLE, Shard
from metaid.data import DEFAULT, model_path
from metaid.fragtree.search.calibration import choose_sample, estimate_accuracy, has_rough_masses
from metaid.fragtree.search.formulas import find_hypotheses
from metaid.fragtree.search.model import SCORING, TreeModel
from metaid.fragtree.search.query import UNIT_RESOLUTION
from metaid.fragtree.search.settings import MAX_MZ, SearchSettings
from metaid.fragtree.training.library import compute_reference_trees, describe_skipped, read_tree_model
from metaid.fragtree.trees.accuracy import Accuracy
from metaid.fragtree.trees.hypotheses import Hypotheses
from metaid.spectra.features import OK, Features
from metaid.store import hdf5
from metaid.store.queries import share_of, write_in_pieces
from metaid.store.stage import Recipe, Source, is_current, open_stage, read_recipe

log = logging.getLogger(__name__)

MAX_PPM = 100.0
_BLOCK = 64
_MAX_RUNS_REPORTED = 4
_ROUGH = (
    "The fragment masses in this file are not accurate to a few millidaltons, as from an ion trap or a quadrupole; "
    "formulas need accurate masses. If they are accurate, give --ppm."
)


def compute_trees(
    spectra: Path,
    output: Path,
    *,
    reference: bool = False,
    model: str | Path = DEFAULT,
    trust_input: bool = False,
    adducts: str | Iterable[str] | None = None,
    ppm: float | None = None,
    elements: str | None = None,
    shard: Shard = WHOLE,
    jobs: int | None = None,
    force: bool = False,
) -> None:
    """Rank formulas and adducts for each feature, each with its tree; or, with `reference`, learn from a library."""
    settings = SearchSettings.parse(trust_input, adducts, elements)
    if ppm is not None and not 0 < ppm <= MAX_PPM:
        raise InputError(
            f"--ppm is {ppm:g}, but must be above 0 and at most {MAX_PPM:g}: formulas need accurate masses."
        )
    read_recipe(spectra, "spectra")
    if reference:
        if adducts or elements:
            raise InputError("--reference takes each record's formula as true. Leave out --adducts and --elements.")
        compute_reference_trees(spectra, output, model, ppm, shard, jobs, force)
        return
    tree_model, source = read_tree_model(model_path(model)), Source.of("model", model_path(model))
    parameters = {
        "scoring": SCORING,
        "trust_input": trust_input,
        "adducts": [adduct.name for adduct in settings.adducts or tree_model.shares],
        "ppm": ppm,
        "elements": elements,
    }
    recipe = Recipe("trees", parameters, [Source.of("spectra", spectra), source], shard)
    if is_current(output, recipe, force):
        return
    rows = share_of(spectra, shard)
    with open_stage(spectra) as file:
        runs = _settle_runs(file, rows, tree_model, settings, ppm, jobs)
    write_in_pieces(output, recipe, rows, partial(_search, spectra, source, settings, runs, jobs), force)
    with open_stage(output) as file:
        statuses = Counter(hdf5.read_column(file, "features/status"))
    log.info("Formulas for %d of %d features%s.", statuses[OK], statuses.total(), describe_skipped(statuses))


def _settle_runs(
    file: h5py.File, share: slice, model: TreeModel, settings: SearchSettings, ppm: float | None, jobs: int | None
) -> dict[str, Accuracy | None]:
    """The accuracy of each source file in a share of the features, from the whole file; None if it is too rough."""
    source, status, precursor_mz = (
        hdf5.read_column(file, f"features/{n}") for n in ("source", "status", "precursor_mz")
    )
    rows: dict[str, list[int]] = {}
    for row in np.flatnonzero((status == OK) & (precursor_mz > 0) & (precursor_mz <= MAX_MZ)).tolist():
        rows.setdefault(source[row], []).append(row)
    needed = set(source[share])
    rows = {name: run for name, run in rows.items() if name in needed}
    if ppm:
        return dict.fromkeys(rows, Accuracy.stated(ppm))

    def settle(sample: Features) -> Accuracy | None:
        return None if has_rough_masses(sample, model.tables) else estimate_accuracy(sample, model, settings)

    samples = _read_samples(file, (np.array(run)[choose_sample(precursor_mz[run])] for run in rows.values()))
    runs = dict(zip(rows, map_threads(settle, samples, jobs), strict=True))
    _report_runs(runs)
    return runs


def _read_samples(file: h5py.File, samples: Iterable[Array]) -> Iterable[Features]:
    """Reads by blocks, and keeps the last: a folder of single spectra has many samples in one."""
    size, number = 16 * _BLOCK, -1
    for rows in samples:
        parts = []
        for wanted in np.unique(rows // size).tolist():
            if wanted != number:
                number, block = wanted, hdf5.read(file, "features", Features, slice(wanted * size, (wanted + 1) * size))
            parts.append(block.take(rows[rows // size == number] % size))
        yield Features.concatenate(parts)


def _report_runs(runs: dict[str, Accuracy | None]) -> None:
    if rough := [source for source, accuracy in runs.items() if accuracy is None]:
        log.warning("%s%s: %s", rough[0], f" and {len(rough) - 1} more" * (len(rough) > 1), _ROUGH)
    for source, accuracy in runs.items():
        if accuracy and accuracy != Accuracy() and len(runs) <= _MAX_RUNS_REPORTED:
            errors = accuracy.precursor_drift_ppm, accuracy.precursor_sd_ppm, accuracy.tolerance_ppm
            log.info("%s: precursor error %+.1f ppm (sd %.1f), fragment tolerance %.0f ppm.", source, *errors)


@lru_cache(maxsize=1)
def _load(model: Source) -> TreeModel:
    return read_tree_model(Path(model.path))


def _search(
    spectra: Path,
    model: Source,
    settings: SearchSettings,
    runs: dict[str, Accuracy | None],
    jobs: int | None,
    rows: slice,
    out: h5py.File,
) -> None:
    """In processes, since half of the work is Python's."""
    with open_stage(spectra) as file:
        piece = hdf5.read(file, "features", Features, rows)
    parts = blocks(len(piece), _BLOCK) or [slice(0, 0)]
    tasks = ((piece.take(part), [runs.get(source, Accuracy()) for source in piece.source[part]]) for part in parts)
    results = progress(map_processes(partial(_search_block, model, settings), tasks, jobs), "Formulas", len(parts))
    for part, (features, hypotheses, tolerance_ppm) in zip(parts, results, strict=True):
        hdf5.write(out, "features", features)
        hdf5.write(out, "hypotheses", replace(hypotheses, feature=hypotheses.feature + part.start))
        hdf5.write(out, "tolerance_ppm", tolerance_ppm)


def _search_block(
    model: Source, settings: SearchSettings, task: tuple[Features, list[Accuracy | None]]
) -> tuple[Features, Hypotheses, Array]:
    features, settled = task
    is_rough = np.array([accuracy is None for accuracy in settled], bool) & (features.status == OK)
    features.status[is_rough], features.reason[is_rough] = UNIT_RESOLUTION, _ROUGH
    tolerance_ppm = np.array([accuracy.tolerance_ppm if accuracy else np.nan for accuracy in settled], np.float32)
    return *find_hypotheses(features, _load(model), settings, [each or Accuracy() for each in settled]), tolerance_ppm
