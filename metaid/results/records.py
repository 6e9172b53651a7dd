"""Records of all that was found about one feature, from which the report and the exports are written."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from metaid.chem.adduct import parse_adduct
from metaid.chem.formula import ELECTRON_MASS, ELEMENTS, format_formula, formula_mass
from metaid.core.columns import FloatArray, IntArray

_SAME_PEAK_DA = 0.01


def formula_texts(vectors: IntArray) -> list[str]:
    """Spell out formulas that are given as (formulas, elements) counts."""
    return [_formula_text(tuple(counts)) for counts in vectors.tolist()]


@lru_cache(maxsize=1 << 16)
def _formula_text(counts: tuple[int, ...]) -> str:
    return format_formula(dict(zip(ELEMENTS, counts, strict=True)))


def name_classes(classes: Mapping[str, float]) -> str:
    """List compound classes with their probabilities, on one line."""
    return "; ".join(f"{name} ({probability:.2f})" for name, probability in classes.items())


@dataclass(frozen=True)
class Tree:
    """A hypothesis of formula and adduct, with its fragmentation tree. The arrays have a row for each vertex."""

    formula: str
    adduct: str
    probability: float
    explained_intensity: float
    ions: IntArray  # (vertices, elements): the atoms of each ion, with those of its adduct
    parent: IntArray  # -1 for the root, which is the precursor ion
    mz: FloatArray
    intensity: FloatArray  # 0 for a precursor that was not seen

    @property
    def sign(self) -> str:
        """The sign of the ions' charge: `+` or `-`."""
        return self.adduct[-1]

    @property
    def losses(self) -> list[str]:
        """The neutral loss that leads to each vertex. A metal ion that was replaced by a proton is written `Na-H`."""
        change = self.ions[np.maximum(self.parent, 0)] - self.ions
        losses = formula_texts(np.maximum(change, 0))
        gains = formula_texts(np.maximum(-change, 0))
        return [f"{loss}-{gain}" if gain else loss for loss, gain in zip(losses, gains, strict=True)]

    @property
    def error_ppm(self) -> FloatArray:
        """How far each vertex's measured m/z is above the m/z of its formula."""
        charge = parse_adduct(self.adduct).charge
        return 1e6 * (self.mz * abs(charge) / (formula_mass(self.ions) - charge * ELECTRON_MASS) - 1)

    def peaks_among(self, mz: FloatArray) -> IntArray:
        """Each vertex's index among the ascending measured peaks, or -1 for a precursor that was not seen."""
        if not len(mz):
            return np.full(len(self.mz), -1)
        nearest = np.searchsorted((mz[1:] + mz[:-1]) / 2, self.mz)
        return np.where((self.intensity > 0) & (np.abs(mz[nearest] - self.mz) <= _SAME_PEAK_DA), nearest, -1)


@dataclass(frozen=True)
class Hit:
    """A candidate structure. `name` and `ids` join those of all its stereoisomers."""

    rank: int
    score: float
    confidence: float
    tree: int  # an index into the feature's trees
    formula: str
    adduct: str
    mass: float  # monoisotopic, with no regard to electrons
    inchikey: str
    smiles: str
    name: str
    ids: str
    evidence: Mapping[str, float]
    extra: Mapping[str, str]  # the database's other columns

    @property
    def ion_mz(self) -> float:
        """The computed m/z of the structure with its adduct."""
        return parse_adduct(self.adduct).ion_mz(self.mass)


@dataclass(frozen=True)
class Result:
    """One feature with its spectrum, trees and hits, which come best first. Measured fields are as in `Features`."""

    source: str
    feature_id: str
    status: str
    precursor_mz: float
    rt_s: float
    reason: str = ""
    polarity: int = 0
    charge: int = 0
    ccs: float = math.nan
    n_spectra: int = 0
    stated_name: str = ""
    mz: FloatArray = field(default_factory=lambda: np.zeros(0))
    intensity: FloatArray = field(default_factory=lambda: np.zeros(0, np.float32))
    tolerance_ppm: float = math.nan
    trees: Sequence[Tree] = ()
    best_tree: int = 0  # the index of the most probable tree, given the scores of the structures
    hits: Sequence[Hit] = ()
    n_candidates: int = 0
    likely_bits: Mapping[int, float] = field(default_factory=dict)  # the best tree's substructures and probabilities
    classes: Mapping[str, float] = field(default_factory=dict)  # the best tree's compound classes and probabilities
    level: int = 0  # Schymanski's level of identification, or 0 for a feature that was not searched
    relation: str = ""  # to another feature of the same compound
    given_ion: tuple[str, str] | None = None  # a formula and adduct that only a related feature gives
    library_match: tuple[str, float] | None = None  # the name and cosine of its best match in the user's library

    @property
    def hit(self) -> Hit | None:
        """The best hit, if there is any."""
        return self.hits[0] if self.hits else None

    @property
    def tree(self) -> Tree | None:
        """The tree of the best hit, or the most probable tree if there is no hit."""
        return self.trees[self.hit.tree if self.hit else self.best_tree] if self.trees else None

    @property
    def formula(self) -> str:
        """The formula of the best hit, or else of the most probable tree, or else an empty string."""
        return best.formula if (best := self.hit or self.tree) else ""

    @property
    def adduct(self) -> str:
        """The adduct of the best hit, or else of the most probable tree, or else an empty string."""
        return best.adduct if (best := self.hit or self.tree) else ""

    @property
    def reported_ion(self) -> tuple[str, str]:
        """The formula and adduct to show for the feature: those that a related feature gives, or else its own."""
        return self.given_ion or (self.formula, self.adduct)

    def peak_formulas(self) -> list[str]:
        """For each measured peak, the formula of its ion in `tree`, or an empty string."""
        formulas = [""] * len(self.mz)
        if tree := self.tree:
            for peak, formula in zip(tree.peaks_among(self.mz), formula_texts(tree.ions), strict=True):
                if peak >= 0:
                    formulas[peak] = formula + tree.sign
        return formulas
