"""The page's data on each feature: a row of its table, and the details that it shows when the row is opened."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from metaid.chem.graph import Graphs
from metaid.chem.identifiers import url_of
from metaid.core.columns import FloatArray, IntArray, Ragged, TextArray, texts
from metaid.fingerprints.structures import SEPARATOR
from metaid.fingerprints.vocabulary import Vocabulary
from metaid.fragmenter.explain import Explainer, Explanation
from metaid.fragmenter.model import FragmentModel
from metaid.fragmenter.peaks import Spectra, clean
from metaid.report.depiction import SubstructurePicker, depict, pattern_of
from metaid.report.trees import tree_svg
from metaid.results.records import Hit, Result, Tree, formula_texts, name_classes
from metaid.store import hdf5
from metaid.store.recipe import Source
from metaid.store.stage import open_stage

_MEASURED_PEAKS = 300  # the strongest are shown; trees and the fragment model use far fewer
_PREDICTED_PEAKS = 40
_SHOWN_FORMULAS = 5


def _rounded(value: float, decimals: int) -> float | None:
    """Round a number. JSON has no NaN, so an unknown one becomes None."""
    return round(value, decimals) if math.isfinite(value) else None


def table_row(result: Result) -> dict[str, Any]:
    """A feature's row in the page's table. `terms` is further text in which the page searches."""
    hit = result.hit
    formula, adduct = result.reported_ion
    return {
        "source": result.source,
        "id": result.feature_id,
        "status": result.status,
        "mz": _rounded(result.precursor_mz, 5),
        "rt": _rounded(result.rt_s / 60, 3),
        "formula": formula,
        "adduct": adduct,
        "name": hit and (hit.name or hit.ids or hit.inchikey).split(SEPARATOR)[0],
        "confidence": hit and round(hit.confidence, 4),
        "terms": " ".join([result.stated_name, *result.classes, *([hit.name, hit.ids, hit.inchikey] if hit else [])]),
    }


@dataclass(frozen=True)
class FeatureDescriber:
    """Works out the details of features, with the parts of a model that explain a hit."""

    fragments: Explainer
    substructures: SubstructurePicker

    def describe(self, results: Sequence[Result]) -> dict[str, Any]:
        """The details of some features, and their drawings. Each drawing is given once, under its SMILES or SMARTS."""
        explanations = self._explain(results)
        features = [self._feature_details(result, explanations) for result in results]
        drawings = {hit.smiles: depict(hit.smiles).drawing for result in results for hit in result.hits}
        patterns = {bit["smarts"]: pattern_of(bit["smarts"]).drawing for one in features for bit in one["bits"]}
        return {"features": features, "drawings": drawings, "patterns": patterns}

    def _explain(self, results: Sequence[Result]) -> Iterator[Explanation]:
        """Yield the fragment model's explanation of each hit of each feature, in order."""
        hits = [hit for result in results for hit in result.hits]
        owners = [result for result in results for _ in result.hits]
        spectra = Spectra(
            np.array([result.precursor_mz for result in owners]),
            texts(hit.adduct for hit in hits),
            np.array([result.tolerance_ppm for result in owners]),
            Ragged.of([result.mz for result in owners], np.float64),
            Ragged.of([result.intensity for result in owners], np.float32),
        )
        yield from self.fragments.explain_all(
            Graphs.concatenate([depict(hit.smiles).graph for hit in hits]), clean(spectra)
        )

    def _feature_details(self, result: Result, explanations: Iterator[Explanation]) -> dict[str, Any]:
        """The details of one feature. This takes one of the `explanations` for each of its hits."""
        shown = _strongest(result.intensity, _MEASURED_PEAKS)
        shown_index = {peak: index for index, peak in enumerate(shown.tolist())}  # the page knows peaks by this index
        bits = self.substructures.choose(result.likely_bits)
        smarts = self.substructures.smarts
        least_count = self.substructures.least_count
        drawn = {result.best_tree, *(hit.tree for hit in result.hits)}
        return {
            "reason": result.reason,
            "statedName": result.stated_name,
            "ccs": _rounded(result.ccs, 1),
            "level": result.level,
            "classes": name_classes(result.classes),
            "relation": result.relation,
            "givenIon": result.given_ion,
            "libraryMatch": result.library_match,
            "nSpectra": result.n_spectra,
            "nPeaks": len(result.mz),
            "nCandidates": result.n_candidates,
            "mz": result.mz[shown].round(5).tolist(),
            "intensity": _percent(result.intensity[shown]),
            "bestTree": result.best_tree,
            "trees": {
                row: _tree_details(tree, result, shown_index, row in drawn)
                for row, tree in enumerate(result.trees)
                if row < _SHOWN_FORMULAS or row in drawn
            },
            "bits": [
                {"smarts": smarts[bit], "least": least_count[bit], "p": round(result.likely_bits[bit], 3)}
                for bit in bits
            ],
            "hits": [_hit_details(result, hit, next(explanations), shown_index, smarts[bits]) for hit in result.hits],
        }


@lru_cache(maxsize=1)
def load_describer(model: Source) -> FeatureDescriber:
    """Read the parts of a model that explain hits, once in each process."""
    with open_stage(Path(model.path), "model") as file:
        fragments = hdf5.read(file, "fragments", FragmentModel)
        vocabulary = hdf5.read(file, "vocabulary", Vocabulary)
        frequency = hdf5.read_column(file, "statistics/frequency")
    return FeatureDescriber(Explainer(fragments), SubstructurePicker(vocabulary, frequency))


def _hit_details(
    result: Result, hit: Hit, explanation: Explanation, shown_index: dict[int, int], smarts: TextArray
) -> dict[str, Any]:
    """The details of a hit: its names, its evidence, the peaks that it explains, and where it has each of `smarts`."""
    predicted = _strongest(explanation.predicted_intensity, _PREDICTED_PEAKS)
    atoms = explanation.atoms.values.tolist()
    ends = pairwise(explanation.atoms.offsets.tolist())
    explained = zip(explanation.peak.tolist(), formula_texts(explanation.formula), ends, strict=True)
    return {
        **{name: getattr(hit, name) for name in ("rank", "tree", "formula", "adduct", "inchikey", "smiles")},
        "names": hit.name.split(SEPARATOR) if hit.name else [],
        "ids": [[one, url_of(one)] for one in hit.ids.split(SEPARATOR) if one],
        "extra": [[name, value] for name, value in hit.extra.items() if value],
        "confidence": round(hit.confidence, 4),
        "score": _rounded(hit.score, 2),
        "errorPpm": round(1e6 * (result.precursor_mz / hit.ion_mz - 1), 1),
        "evidence": [_rounded(value, 3) for value in hit.evidence.values()],
        "predictedMz": explanation.predicted_mz[predicted].round(4).tolist(),
        "predictedIntensity": _percent(explanation.predicted_intensity[predicted]),
        "peaks": {
            shown_index[peak]: [formula, atoms[a:b]] for peak, formula, (a, b) in explained if peak in shown_index
        },
        "bits": [pattern_of(one).matches(depict(hit.smiles).mol) for one in smarts],
    }


def _tree_details(tree: Tree, result: Result, shown_index: dict[int, int], drawn: bool) -> dict[str, Any]:
    """The figures of a formula hypothesis, and if it is `drawn` also the picture and the peaks of its tree."""
    described = {
        "formula": tree.formula,
        "adduct": tree.adduct,
        "probability": round(tree.probability, 4),
        "explained": round(tree.explained_intensity, 3),
        "nFragments": len(tree.parent) - 1,
        "errorPpm": round(float(tree.error_ppm[0]), 1),
    }
    if not drawn:
        return described
    peaks = [shown_index.get(peak, -1) for peak in tree.peaks_among(result.mz).tolist()]
    return described | {"svg": tree_svg(tree), "peaks": peaks, "ions": formula_texts(tree.ions)}


def _strongest(intensity: FloatArray, count: int) -> IntArray:
    """The indices of the `count` strongest peaks, in ascending order."""
    return np.sort(np.argsort(-intensity, kind="stable")[:count])


def _percent(intensity: FloatArray) -> list[float]:
    """Intensities in percent of the strongest."""
    return (intensity.astype(np.float64) * 100 / intensity.max(initial=1e-30)).round(3).tolist()
