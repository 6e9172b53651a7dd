"""The tables of query spectra before ranking: features, formulas, and predicted substructures and classes."""

from collections.abc import Callable, Iterator

import h5py
import numpy as np

from metaid.core.columns import IntArray, Ragged, ranks_within, texts
from metaid.fingerprints.vocabulary import Vocabulary
from metaid.results.columns import BLOCK_ROWS, Columns, read_feature_keys, rounded, row_blocks
from metaid.results.reader import BestHypotheses, ClassNames
from metaid.results.records import formula_texts
from metaid.spectra.features import POLARITY_NAMES, Features
from metaid.store import hdf5
from metaid.store.queries import read_blocks
from metaid.svm.predictor import Predictions


def measured_columns(features: Features) -> Columns:
    """The columns with which every table of features begins."""
    stated_mz = features.precursor_mz if features.stated_mz is None else features.stated_mz
    return {
        "source": features.source,
        "feature_id": features.feature_id,
        "status": features.status,
        "reason": features.reason,
        "precursor_mz": stated_mz.tolist(),
        "polarity": [POLARITY_NAMES[polarity] for polarity in features.polarity.tolist()],
        "adduct": features.adduct,
        "rt_s": rounded(features.rt_s, 6),
        "n_spectra": features.n_spectra.tolist(),
        "n_peaks": features.mz.lengths.tolist(),
        "ccs": features.ccs.tolist(),
        "line": [line or None for line in features.line.tolist()],
        "corrected_mz": np.where(features.precursor_mz == stated_mz, np.nan, features.precursor_mz).tolist(),
    }


def features(file: h5py.File) -> Iterator[Columns]:
    """A row for each feature, with what its input file stated."""
    stated = ("name", "formula", "inchikey", "smiles", "instrument", "collision_energy")
    for rows in row_blocks(file, "features"):
        block = hdf5.read(file, "features", Features, rows)
        yield measured_columns(block) | {name: getattr(block, name) for name in stated}


def formulas(file: h5py.File) -> Iterator[Columns]:
    """A row for each hypothesis of formula and adduct."""
    for block in read_blocks(file, BLOCK_ROWS):
        hypotheses = block.hypotheses
        yield {
            "source": block.features.source[hypotheses.feature],
            "feature_id": block.features.feature_id[hypotheses.feature],
            "rank": ranks_within(hypotheses.feature).tolist(),
            "formula": formula_texts(hypotheses.formula),
            "adduct": hypotheses.adduct,
            "score": rounded(hypotheses.score, 4),
            "explained_intensity": rounded(hypotheses.explained_intensity, 4),
            "probability": rounded(np.exp(hypotheses.score), 4),
            "tree_score": rounded(hypotheses.tree_score, 3),
            "n_fragments": (hypotheses.tree.parent.lengths - 1).tolist(),
        }


def substructures(file: h5py.File) -> Iterator[Columns]:
    """A row for each substructure that is likely under a hypothesis."""
    vocabulary = hdf5.read(file, "vocabulary", Vocabulary)

    def name_bits(bits: IntArray) -> Columns:
        return {"substructure": vocabulary.smarts[bits], "least_count": vocabulary.least_count[bits].tolist()}

    return _likely_bits_table(file, range(len(vocabulary)), name_bits)


def classes(file: h5py.File) -> Iterator[Columns]:
    """A row for each compound class that is likely under a hypothesis."""
    known = ClassNames.read(file)
    class_bits = range(known.first_bit, known.first_bit + len(known.names))
    return _likely_bits_table(file, class_bits, lambda bits: {"class": known.names[bits - known.first_bit]})


def _likely_bits_table(file: h5py.File, wanted: range, name_bits: Callable[[IntArray], Columns]) -> Iterator[Columns]:
    """A row for each likely bit in the range `wanted`. `name_bits` gives the columns that say what a bit means."""
    keys_of = read_feature_keys(file)
    feature = hdf5.read_column(file, "hypotheses/feature")
    formula = hdf5.read_column(file, "hypotheses/formula")
    adduct = hdf5.read_column(file, "hypotheses/adduct")
    for rows, bits, probabilities in _read_likely_bits(file):
        kept = (bits.values >= wanted.start) & (bits.values < wanted.stop)
        owners = bits.owners[kept]
        yield {
            **keys_of(feature[rows][owners]),
            "formula": texts(formula_texts(formula[rows]))[owners],
            "adduct": adduct[rows][owners],
            **name_bits(bits.values[kept]),
            "probability": rounded(probabilities.values[kept], 3),
        }


def _read_likely_bits(file: h5py.File) -> Iterator[tuple[IntArray, Ragged, Ragged]]:
    """Yield blocks of (rows of the hypotheses, their likely bits, the bits' probabilities).

    A file of predictions has every hypothesis. A file of ranks keeps only the most probable one of each feature.
    """
    if "predictions" in file:
        for rows in row_blocks(file, "predictions"):
            bits, probabilities = hdf5.read(file, "predictions", Predictions, rows).likely()
            yield np.arange(rows.start, rows.stop), bits, probabilities
    else:
        for rows in row_blocks(file, "outcomes"):
            best = hdf5.read(file, "outcomes", BestHypotheses, rows)
            best = best.take(best.hypothesis >= 0)
            yield best.hypothesis, best.likely_bit, best.likely_probability
