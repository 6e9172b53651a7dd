"""The train stage: fit the pieces of a model, which shards divide, and then assemble them."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import h5py

from metaid import data
from metaid.core.parallel import map_beside
from metaid.core.shard import WHOLE, Shard
from metaid.fragmenter.model import FragmentModel
from metaid.inputs.cross_sections import identify_ions, read_ions
from metaid.kernels.terms import Mixture
from metaid.stages.index import ensure_database
from metaid.store.checkpoints import Checkpoints, checkpoints
from metaid.store.database import look_up
from metaid.store.model import BundledModel, write_model
from metaid.store.outputs import create_stage, is_current
from metaid.store.provenance import find_source
from metaid.store.recipe import Recipe, Source, read_recipe
from metaid.store.training import copy_pieces, read_corpus, read_landmark_kernels, read_pieces, read_timed_structures
from metaid.store.trees import read_tree_model
from metaid.training import pieces
from metaid.training.assemble import finish_model, join_pieces
from metaid.training.corpus import Corpus
from metaid.training.properties import PropertyModels, fit_properties
from metaid.training.svms import fit_batch, make_solver, weigh_kernels

log = logging.getLogger(__name__)


def train_model(
    kernels: Path,
    fingerprints: Path,
    output: Path,
    *,
    decoys: Sequence[str | Path] = (),
    weights: str = "blend",
    ccs: Path | None = None,
    shard: Shard = WHOLE,
    jobs: int | None = None,
    force: bool = False,
) -> None:
    """Learn a self-contained model from a library's all-against-all kernels and its fingerprints.

    `ccs` is a table of structures, adducts and cross sections.
    """
    methods = {
        **read_recipe(kernels, "reference_kernels").parameters,
        **read_recipe(fingerprints, "fingerprints").parameters,
    }
    databases = [ensure_database(name, jobs) for name in decoys or [data.DEFAULT]]
    sources = [Source.of("kernels", kernels), Source.of("fingerprints", fingerprints)]
    sources += [Source.of("decoys", path) for path in databases]
    if ccs:
        sources.append(Source.of("ccs", ccs))
    recipe = Recipe("model", {"weights": weights} | methods, sources, shard)
    if is_current(output, recipe, force):
        return
    corpus = read_corpus(kernels, fingerprints)
    measurements = read_ions(ccs) if ccs else []  # now, so that a bad table fails before the long fits

    def properties() -> PropertyModels:
        ions = identify_ions(ccs, measurements) if ccs else None
        return fit_properties(*read_timed_structures(fingerprints), ions, BundledModel())

    with checkpoints(output, recipe, force) as saved:
        paths = _fit_pieces(kernels, corpus, weights, properties, saved, jobs)
        with create_stage(output, recipe) as target:
            if shard == WHOLE:
                _assemble(paths, target, kernels, corpus, databases, jobs)
            else:
                copy_pieces(paths, target)


def join_model(shards: Sequence[Path], target: h5py.File, jobs: int | None) -> None:
    """Assemble a model from its shards.

    The kernels, fingerprints and decoys must still be where the shards found them, or beside the shards.
    """
    sources = read_recipe(shards[0]).sources
    kernels, fingerprints, *decoys = (find_source(shards[0], source) for source in sources if source.role != "ccs")
    _assemble(shards, target, kernels, read_corpus(kernels, fingerprints), decoys, jobs)


def _fit_pieces(
    kernels: Path,
    corpus: Corpus,
    weights: str,
    properties: Callable[[], PropertyModels],
    saved: Checkpoints,
    jobs: int | None,
) -> list[Path]:
    """Fit the pieces of this shard that no earlier run has left behind. Returns the checkpoints of all its pieces."""
    plan = pieces.ShardPlan.of(corpus, saved.recipe.shard)
    landmark_kernels = read_landmark_kernels(kernels)
    mixture = saved.record(pieces.MIXTURE, Mixture, partial(weigh_kernels, landmark_kernels, corpus, weights, jobs))
    fits: dict[str, Callable[[], object]] = {pieces.PROPERTIES: properties} if plan.has_properties else {}
    batches = {name: bits for name, bits in plan.batches.items() if not saved.has(name)}
    if batches:
        solve = make_solver(landmark_kernels, corpus, mixture, jobs)
        fits |= {name: partial(fit_batch, solve, corpus, bits) for name, bits in batches.items()}

    def fit_fragments() -> None:
        if plan.has_fragments:
            start = saved.record(pieces.FOLD_FRAGMENTS, FragmentModel, partial(pieces.fit_fold_fragments, corpus))
            saved.keep(pieces.FRAGMENTS, partial(pieces.fit_final_fragments, corpus, start))

    count = sum(bits.stop - bits.start for bits in batches.values())
    log.info("Fitting %s SVMs%s.", f"{count:,}", " and the fragment model" if plan.has_fragments else "")
    map_beside(fit_fragments, lambda name: saved.keep(name, fits[name]), list(fits), jobs)
    return [saved.path(name) for name in plan.names]


def _assemble(
    paths: Sequence[Path], target: h5py.File, kernels: Path, corpus: Corpus, decoys: Sequence[Path], jobs: int | None
) -> None:
    """Write the model whose pieces are in `paths`."""
    fitted = read_pieces(paths)
    bundled = BundledModel()
    parts = join_pieces(corpus, fitted, read_tree_model(kernels), read_landmark_kernels(kernels).landmarks, bundled)
    write_model(target, finish_model(corpus, fitted, parts, partial(look_up, decoys), bundled, jobs))
