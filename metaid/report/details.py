"""What the page needs of each feature: a row of its table, and the details that it unpacks when one is opened."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from metaid.chem.graph import Graphs
from metaid.chem.identifiers import url_of
from metaid.core.columns import Array, Ragged, texts
from metaid.fingerprints.structures import SEPARATOR
from metaid.fragmenter.explain import Explainer, Explanation
from metaid.fragmenter.peaks import Spectra, clean
from metaid.report.depiction import Substructures, depict, pattern_of
from metaid.report.trees import tree_svg
from metaid.results.records import Hit, Result, Tree, formula_texts, name_classes

_MEASURED_PEAKS = 300  # the strongest are shown; trees and the fragment model use far fewer
_PREDICTED_PEAKS = 40
_SHOWN_FORMULAS = 5


def rounded(value: float, decimals: int) -> float | None:
    return round(value, decimals) if math.isfinite(value) else None


def table_row(result: Result) -> dict[str, Any]:
    hit, (formula, adduct) = result.hit, result.given_ion or (result.formula, result.adduct)
    return {
        "source": result.source,
        "id": result.feature_id,
        "status": result.status,
        "mz": rounded(result.precursor_mz, 5),
        "rt": rounded(result.rt_s / 60, 3),
        "formula": formula,
        "adduct": adduct,
        "name": hit and (hit.name or hit.ids or hit.inchikey).split(SEPARATOR)[0],
        "confidence": hit and round(hit.confidence, 4),
        "terms": " ".join([result.stated_name, *result.classes, *([hit.name, hit.ids, hit.inchikey] if hit else [])]),
    }


@dataclass(frozen=True)
class Detailer:
    """The parts of a model that explain a hit."""

    fragments: Explainer
    substructures: Substructures

    def describe(self, results: Sequence[Result]) -> dict[str, Any]:
        """Some features, and once each the drawings that they need, by SMILES or SMARTS."""
        explanations = self._explain(results)
        features = [self._feature(result, explanations) for result in results]
        drawings = {hit.smiles: depict(hit.smiles).drawing for result in results for hit in result.hits}
        patterns = {bit["smarts"]: pattern_of(bit["smarts"]).drawing for one in features for bit in one["bits"]}
        return {"features": features, "drawings": drawings, "patterns": patterns}

    def _explain(self, results: Sequence[Result]) -> Iterator[Explanation]:
        """One for each hit."""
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

    def _feature(self, result: Result, explanations: Iterator[Explanation]) -> dict[str, Any]:
        shown = _strongest(result.intensity, _MEASURED_PEAKS)
        place = dict(zip(shown.tolist(), range(len(shown)), strict=True))
        bits = self.substructures.choose(result.likely_bits)
        smarts, least_count = self.substructures.smarts, self.substructures.least_count
        drawn = {result.best_tree, *(hit.tree for hit in result.hits)}
        return {
            "reason": result.reason,
            "statedName": result.stated_name,
            "ccs": rounded(result.ccs, 1),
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
                row: _tree(tree, result, place, row in drawn)
                for row, tree in enumerate(result.trees)
                if row < _SHOWN_FORMULAS or row in drawn
            },
            "bits": [
                {"smarts": smarts[bit], "least": least_count[bit], "p": round(result.likely_bits[bit], 3)}
                for bit in bits
            ],
            "hits": [_hit(result, hit, next(explanations), place, smarts[bits]) for hit in result.hits],
        }


def _hit(result: Result, hit: Hit, explanation: Explanation, place: dict[int, int], smarts: Array) -> dict[str, Any]:
    predicted = _strongest(explanation.predicted_intensity, _PREDICTED_PEAKS)
    atoms, ends = explanation.atoms.values.tolist(), pairwise(explanation.atoms.offsets.tolist())
    explained = zip(explanation.peak.tolist(), formula_texts(explanation.formula), ends, strict=True)
    return {
        **{name: getattr(hit, name) for name in ("rank", "tree", "formula", "adduct", "inchikey", "smiles")},
        "names": hit.name.split(SEPARATOR) if hit.name else [],
        "ids": [[one, url_of(one)] for one in hit.ids.split(SEPARATOR) if one],
        "extra": [[name, value] for name, value in hit.extra.items() if value],
        "confidence": round(hit.confidence, 4),
        "score": rounded(hit.score, 2),
        "errorPpm": round(1e6 * (result.precursor_mz / hit.ion_mz - 1), 1),
        "evidence": [rounded(value, 3) for value in hit.evidence.values()],
        "predictedMz": explanation.predicted_mz[predicted].round(4).tolist(),
        "predictedIntensity": _percent(explanation.predicted_intensity[predicted]),
        "peaks": {place[peak]: [formula, atoms[a:b]] for peak, formula, (a, b) in explained if peak in place},
        "bits": [pattern_of(one).matches(depict(hit.smiles).mol) for one in smarts],
    }


def _tree(tree: Tree, result: Result, place: dict[int, int], drawn: bool) -> dict[str, Any]:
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
    peaks = [place.get(peak, -1) for peak in tree.peaks_among(result.mz).tolist()]
    return described | {"svg": tree_svg(tree), "peaks": peaks, "ions": formula_texts(tree.ions)}


def _strongest(intensity: Array, count: int) -> Array:
    return np.sort(np.argsort(-intensity, kind="stable")[:count])


def _percent(intensity: Array) -> list[float]:
    return (intensity.astype(np.float64) * 100 / intensity.max(initial=1e-30)).round(3).tolist()
