"""The `fragtree` stage: formulas, adducts and fragmentation trees of queries, or the trees of a library."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import h5py
import numpy as np

from metaid.core.columns import FloatArray, blocks
from metaid.core.errors import InputError
from metaid.core.parallel import map_processes, map_threads, progress
from metaid.core.shard import WHOLE, Shard
from metaid.data import DEFAULT, MODEL, STRUCTURES, model_path
from metaid.fragtree.precursor.check import CORRECTED, PRECURSOR_CHECK, PrecursorCheck
from metaid.fragtree.precursor.readings import Fault
from metaid.fragtree.precursor.run import RunProfile, profile_run, search_features
from metaid.fragtree.search.calibration import ROUGH_MASSES, choose_sample, list_runs
from metaid.fragtree.search.model import SCORING
from metaid.fragtree.search.settings import SearchSettings
from metaid.fragtree.training.library import learn_tree_model, list_inherited, select_references
from metaid.fragtree.training.records import screen_records, without_peaks
from metaid.fragtree.training.reference import References
from metaid.fragtree.trees.accuracy import Accuracy
from metaid.fragtree.trees.hypotheses import Hypotheses
from metaid.inputs.spectra import load_markers
from metaid.spectra.features import OK, Features
from metaid.store import hdf5
from metaid.store.outputs import create_stage, is_current
from metaid.store.queries import write_in_pieces
from metaid.store.recipe import Recipe, Source, read_recipe
from metaid.store.shards import share_of
from metaid.store.stage import open_stage
from metaid.store.trees import read_feature_samples, read_tree_model

log = logging.getLogger(__name__)

MAX_PPM = 100.0
_BLOCK = 64
_MAX_RUNS_REPORTED = 4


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
        _compute_reference_trees(spectra, output, model, ppm, shard, jobs, force)
        return
    tree_model = read_tree_model(model_path(model))
    source = Source.of("model", model_path(model))
    parameters = {
        "scoring": SCORING,
        "precursor_check": PRECURSOR_CHECK,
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
        runs = _profile_runs(file, rows, PrecursorCheck(tree_model, settings, load_markers()), ppm, jobs)
    write_in_pieces(output, recipe, rows, partial(_search_piece, spectra, source, settings, runs, jobs), force)
    with open_stage(output) as file:
        statuses = Counter(hdf5.read_column(file, "features/status"))
        corrected = sum(CORRECTED in reason for reason in hdf5.read_column(file, "features/reason"))
    log.info("Formulas for %d of %d features%s.", statuses[OK], statuses.total(), _describe_skipped(statuses))
    if corrected:
        log.info("Corrected the precursor of %d: see the column `reason`.", corrected)


def _profile_runs(
    file: h5py.File, share: slice, check: PrecursorCheck, ppm: float | None, jobs: int | None
) -> dict[str, RunProfile]:
    """Map each source file in a share of the features to its mass accuracy and its usual faults."""
    columns = {name: hdf5.read_column(file, f"features/{name}") for name in ("source", "status", "precursor_mz")}
    runs = list_runs(**columns, share=share)
    sample_rows = (rows[choose_sample(columns["precursor_mz"][rows])] for rows in runs.values())
    samples = read_feature_samples(file, sample_rows, 16 * _BLOCK)
    profile = partial(profile_run, check=check, accuracy=Accuracy.stated(ppm) if ppm else None)
    profiles = dict(zip(runs, map_threads(profile, samples, jobs), strict=True))
    _report_faults(profiles)
    if not ppm:
        _report_accuracies({source: each.accuracy for source, each in profiles.items()})
    return profiles


def _report_faults(runs: dict[str, RunProfile]) -> None:
    for fault in Fault:
        if sources := [source for source, profile in runs.items() if profile.whole_file_fault is fault]:
            message = "%s: most spectra have %s, by their fragments, and are corrected. --trust-input prevents that."
            log.warning(message, _name_files(sources), fault.value)


def _name_files(sources: list[str]) -> str:
    return sources[0] + (f" and {len(sources) - 1} more" if len(sources) > 1 else "")


def _report_accuracies(runs: dict[str, Accuracy | None]) -> None:
    if rough := [source for source, accuracy in runs.items() if accuracy is None]:
        log.warning("%s: %s", _name_files(rough), ROUGH_MASSES)
    for source, accuracy in runs.items():
        if accuracy and accuracy != Accuracy() and len(runs) <= _MAX_RUNS_REPORTED:
            errors = accuracy.precursor_drift_ppm, accuracy.precursor_sd_ppm, accuracy.tolerance_ppm
            log.info("%s: precursor error %+.1f ppm (sd %.1f), fragment tolerance %.0f ppm.", source, *errors)


@lru_cache(maxsize=1)
def _load_check(model: Source, settings: SearchSettings) -> PrecursorCheck:
    return PrecursorCheck(read_tree_model(Path(model.path)), settings, load_markers())


def _search_piece(
    spectra: Path,
    model: Source,
    settings: SearchSettings,
    runs: dict[str, RunProfile],
    jobs: int | None,
    rows: slice,
    out: h5py.File,
) -> None:
    """Search some rows of the features and write them to `out`. It uses processes, since half the work is in Python."""
    with open_stage(spectra) as file:
        piece = hdf5.read(file, "features", Features, rows)
    parts = blocks(len(piece), _BLOCK) or [slice(0, 0)]
    tasks = ((piece.take(part), [runs.get(source, RunProfile()) for source in piece.source[part]]) for part in parts)
    results = progress(map_processes(partial(_search_block, model, settings), tasks, jobs), "Formulas", len(parts))
    for part, (features, hypotheses, tolerance_ppm) in zip(parts, results, strict=True):
        hdf5.write(out, "features", features)
        hdf5.write(out, "hypotheses", replace(hypotheses, feature=hypotheses.feature + part.start))
        hdf5.write(out, "tolerance_ppm", tolerance_ppm)


def _search_block(
    model: Source, settings: SearchSettings, task: tuple[Features, list[RunProfile]]
) -> tuple[Features, Hypotheses, FloatArray]:
    return search_features(*task, _load_check(model, settings))


def _compute_reference_trees(
    library: Path, output: Path, model: str | Path, ppm: float | None, shard: Shard, jobs: int | None, force: bool
) -> None:
    """Learn a tree model from a library. That needs all records, so every shard does it, and keeps its own trees."""
    with open_stage(library, "spectra") as file:
        records = screen_records(hdf5.read(file, "features", Features))
    _require_usable(library, records)
    inherited = list_inherited(records)
    sources = [Source.of("spectra", library), Source.of("structures", STRUCTURES)]
    # A library that can fit everything does not depend on the bundled model, which is itself made this way.
    parent = read_tree_model(model_path(model)) if inherited else None
    if parent:
        sources.append(Source.of("model", model_path(model)))
    recipe = Recipe("reference_trees", {"scoring": SCORING, "ppm": ppm}, sources, shard)
    if is_current(output, recipe, force):
        return
    records, references = select_references(records, parent, inherited, ppm, jobs)
    _require_usable(library, records)
    with open_stage(STRUCTURES, "database") as file:
        database_formulas = hdf5.read_column(file, "structures/formula")
    references, tree_model = learn_tree_model(references, database_formulas, parent, inherited, jobs)
    with create_stage(output, recipe) as file:
        _write_references(file, references, records, shard)
        hdf5.write(file, "tree_model", tree_model, level=6)
    statuses = Counter(records.status)
    counts = len(references.features), references.structure.max() + 1, statuses[OK]
    log.info("%d reference trees of %d structures, from %d records%s.", *counts, _describe_skipped(statuses))
    if inherited:
        parent_name = "the bundled model" if model_path(model) == MODEL else model
        log.info("The library is too small to fit these, which come from %s: %s.", parent_name, ", ".join(inherited))


def _write_references(file: h5py.File, references: References, records: Features, shard: Shard) -> None:
    """Write a shard's part of the references. The last shard also lists the records that were set aside."""
    number, shards = shard
    total = len(references.features)
    own = slice(total * (number - 1) // shards, total * number // shards)
    aside = without_peaks(records).take((records.status != OK) & (number == shards))
    tolerance_ppm = [accuracy.tolerance_ppm for accuracy in references.accuracies[own]] + [np.nan] * len(aside)
    hdf5.write(file, "features", Features.concatenate([references.features.take(own), aside]))
    hdf5.write(file, "hypotheses", replace(references.hypotheses.take(own), feature=np.arange(own.stop - own.start)))
    hdf5.write(file, "tolerance_ppm", np.array(tolerance_ppm, np.float32))


def _require_usable(library: Path, records: Features) -> None:
    if OK not in (statuses := Counter(records.status)):
        raise InputError(
            f"{library} has no record fit for training{_describe_skipped(statuses)}.\n"
            "--reference needs accurate MS/MS spectra, each with its structure (SMILES or InChI)."
        )


def _describe_skipped(statuses: Counter[str]) -> str:
    skipped = ", ".join(f"{count} {status}" for status, count in statuses.most_common() if status != OK)
    return f"; set aside: {skipped}" if skipped else ""
