"""The long fits of training, as pieces that shards divide and that a rerun need not repeat."""

from dataclasses import dataclass
from typing import Self

from metaid.core.columns import blocks
from metaid.core.shard import Shard, owns
from metaid.fragmenter.fit import fit_fragment_model
from metaid.fragmenter.model import FragmentModel
from metaid.kernels.terms import Mixture
from metaid.svm.validation import FittedBits
from metaid.training.corpus import Corpus
from metaid.training.properties import PropertyModels

BITS_IN_BATCH = 320
# The names of the pieces. A batch of SVMs is named BITS and then the number of its first bit.
MIXTURE, BITS, PROPERTIES, FOLD_FRAGMENTS, FRAGMENTS = "mixture", "bits", "properties", "fold_fragments", "fragments"


@dataclass(frozen=True)
class FittedPieces:
    """The pieces of all shards together. A small library has no fragment models."""

    mixture: Mixture
    bits: list[FittedBits]  # batch after batch
    properties: PropertyModels
    fold_fragments: FragmentModel | None  # fitted without the first fold's hidden spectra
    fragments: FragmentModel | None  # fitted to all spectra


@dataclass(frozen=True)
class ShardPlan:
    """The pieces that one shard fits. Every shard also weighs the kernels."""

    batches: dict[str, slice]  # by the name of the piece: its columns of the labels
    has_fragments: bool
    has_properties: bool

    @classmethod
    def of(cls, corpus: Corpus, shard: Shard) -> Self:
        """Divide the work. The last shard fits retention and cross sections as well as its SVMs.

        The fragment model takes as long as all the SVMs, so the first of several shards fits nothing else.
        """
        number, count = shard
        among_svm_shards = (number - 1, count - 1) if corpus.fits_fragments and count > 1 else shard
        batches = {
            f"{BITS}{bits.start:06}": bits
            for place, bits in enumerate(blocks(corpus.labels.shape[1], BITS_IN_BATCH))
            if owns(among_svm_shards, place)
        }
        return cls(batches, has_fragments=corpus.fits_fragments and number == 1, has_properties=number == count)

    @property
    def names(self) -> list[str]:
        """The names of all this shard's pieces."""
        names = [MIXTURE, *self.batches]
        if self.has_properties:
            names.append(PROPERTIES)
        if self.has_fragments:
            names += [FOLD_FRAGMENTS, FRAGMENTS]
        return names


def fit_fold_fragments(corpus: Corpus) -> FragmentModel:
    """Fit a fragment model without the first fold's hidden spectra, so that it can score simulated queries."""
    shown = ~corpus.folds.hidden[0]
    return fit_fragment_model(
        corpus.structures.graphs.take(corpus.structure[shown]), corpus.spectra().take(shown), jobs=1
    )


def fit_final_fragments(corpus: Corpus, start: FragmentModel) -> FragmentModel:
    """Go on from the result of `fit_fold_fragments`, to learn from all spectra."""
    return fit_fragment_model(corpus.structures.graphs.take(corpus.structure), corpus.spectra(), start=start, jobs=1)
