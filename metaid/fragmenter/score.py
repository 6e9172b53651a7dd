"""Scoring candidate structures against a spectrum."""

import numpy as np

from metaid.chem.graph import Graphs
from metaid.core.columns import FloatArray, blocks
from metaid.fragmenter.autodiff import Tape
from metaid.fragmenter.layout import Layout
from metaid.fragmenter.likelihood import NOISE_FLOOR, peak_probabilities, total_intensity
from metaid.fragmenter.model import DescriptorIndex, FragmentModel
from metaid.fragmenter.network import IonIntensities, predict
from metaid.fragmenter.peaks import PeakTable, Spectra, clean

SCORE_NAMES = (
    *("evidence", "likelihood", "peak_likelihood", "heavy_likelihood"),
    *("overlap", "cosine", "observed", "explained"),
)
_BATCH = 48
_WORKING_BYTES = 30 << 20


class FragmentScorer:
    """Scores structures against spectra with a fragment model. Threads may share it."""

    def __init__(self, model: FragmentModel) -> None:
        self._index = DescriptorIndex.of(model)
        self._weights = self._index.unpack(model)
        # Freeing one large block raises glibc's threshold for returning memory to the system. Without that, the memory
        # of every batch would be returned and then faulted in again.
        np.empty(_WORKING_BYTES, np.uint8)

    def _predict(self, graphs: Graphs, peaks: PeakTable) -> tuple[Layout, IonIntensities]:
        layout, rows = self._index.lay_out(graphs, peaks)
        return layout, predict(Tape(), self._weights, layout, rows)

    def score(self, graphs: Graphs, spectrum: Spectra) -> FloatArray:
        """Score each candidate structure: float32 (candidates, SCORE_NAMES), where higher is better.

        `spectrum` has one row, or one for each candidate.
        """
        if len(spectrum) not in (1, len(graphs)):
            raise ValueError(f"{len(spectrum)} spectra for {len(graphs)} candidates: give one, or one for each")
        peaks = clean(spectrum)
        which = np.arange(len(graphs)) if len(spectrum) > 1 else np.zeros(len(graphs), np.int64)  # each one's spectrum
        scores = np.zeros((len(graphs), len(SCORE_NAMES)), np.float32)
        # BLAS rounds a row according to its place in the batch, so candidates are batched in order of content.
        parts = zip(graphs.atoms, graphs.bonds, spectrum.adduct[which], strict=True)
        content = [(atoms.tobytes(), bonds.tobytes(), adduct) for atoms, bonds, adduct in parts]
        order = np.array(sorted(range(len(graphs)), key=content.__getitem__))
        for rows in (order[block] for block in blocks(len(graphs), _BATCH)):
            scores[rows] = _compare(*self._predict(graphs.take(rows), peaks.take(which[rows])))
        return scores


def _compare(layout: Layout, prediction: IonIntensities) -> FloatArray:
    """The scores that docs/fragment-model.md defines, in the order of SCORE_NAMES."""
    weight, count = layout.peaks.weight, layout.peaks.count
    intensity = prediction.ions.value.astype(np.float64)
    total = total_intensity(layout, intensity)
    probability = peak_probabilities(layout, intensity, total)
    gain = np.log1p(probability / NOISE_FLOOR)
    heavy = weight * np.where(weight > 0, layout.peaks.mz, 0) ** 2
    norms = np.sqrt(total_intensity(layout, intensity**2) * (weight**2).sum(axis=1)) / total
    scores = [
        np.sqrt(count) * (weight**0.75 * probability**0.25).sum(axis=1),
        (weight * gain).sum(axis=1),
        gain.sum(axis=1) / np.maximum(count, 1),
        (heavy * gain).sum(axis=1) / np.maximum(heavy.sum(axis=1), 1e-20),
        np.sqrt(weight * probability).sum(axis=1),
        (weight * probability).sum(axis=1) / np.maximum(norms, 1e-20),
        probability.sum(axis=1),
        (weight * probability / (probability + NOISE_FLOOR)).sum(axis=1),
    ]
    return np.stack(scores, axis=1)
