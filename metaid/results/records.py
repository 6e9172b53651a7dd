"""All that was found about one feature, as the report and the exports read it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from metaid.chem.adduct import parse_adduct
from metaid.chem.formula import ELECTRON_MASS, ELEMENTS, format_formula, formula_mass
from metaid.core.columns import Array

_SAME_PEAK_DA = 0.01


def formula_texts(vectors: Array) -> list[str]:
    return [_formula_text(tuple(counts)) for counts in vectors.tolist()]


@lru_cache(maxsize=1 << 16)
def _formula_text(counts: tuple[int, ...]) -> str:
    return format_formula(dict(zip(ELEMENTS, counts, strict=True)))


def name_classes(classes: Mapping[str, float]) -> str:
    return "; ".join(f"{name} ({probability:.2f})" for name, probability in classes.items())


@dataclass(frozen=True)
class Tree:
    """A formula hypothesis. Its arrays have a row for each vertex, as in `Trees`."""

    formula: str
    adduct: str
    probability: float
    explained_intensity: float
    ions: Array
    parent: Array
    mz: Array
    intensity: Array

    @property
    def sign(self) -> str:
        return self.adduct[-1]

    @property
    def losses(self) -> list[str]:
        """What each vertex's parent lost to become it. A metal ion that gave way to a proton is written `Na-H`."""
        change = self.ions[np.maximum(self.parent, 0)] - self.ions
        lost, gained = formula_texts(np.maximum(change, 0)), formula_texts(np.maximum(-change, 0))
        return [f"{a}-{b}" if b else a for a, b in zip(lost, gained, strict=True)]

    @property
    def error_ppm(self) -> Array:
        charge = parse_adduct(self.adduct).charge
        return 1e6 * (self.mz * abs(charge) / (formula_mass(self.ions) - charge * ELECTRON_MASS) - 1)

    def peaks_among(self, mz: Array) -> Array:
        """Each vertex's place among measured peaks, or -1 for a precursor that was not seen."""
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
    tree: int  # a place among the feature's trees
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
        return parse_adduct(self.adduct).ion_mz(self.mass)


@dataclass(frozen=True)
class Result:
    """Fields are as in `Features`. Trees and hits come best first."""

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
    mz: Array = field(default_factory=lambda: np.zeros(0))
    intensity: Array = field(default_factory=lambda: np.zeros(0, np.float32))
    tolerance_ppm: float = math.nan
    trees: Sequence[Tree] = ()
    best_tree: int = 0  # the most probable one now that structures have had their say
    hits: Sequence[Hit] = ()
    n_candidates: int = 0
    likely_bits: Mapping[int, float] = field(default_factory=dict)  # of the best tree, with their probabilities
    classes: Mapping[str, float] = field(default_factory=dict)  # likewise
    level: int = 0
    relation: str = ""
    given_ion: tuple[str, str] | None = None  # a formula and adduct that only a related feature gives
    library_match: tuple[str, float] | None = None  # the name and cosine of its best match in the user's library

    @property
    def hit(self) -> Hit | None:
        return self.hits[0] if self.hits else None

    @property
    def tree(self) -> Tree | None:
        """The best hit's, or with no hit the most probable one."""
        return self.trees[self.hit.tree if self.hit else self.best_tree] if self.trees else None

    @property
    def formula(self) -> str:
        return best.formula if (best := self.hit or self.tree) else ""

    @property
    def adduct(self) -> str:
        return best.adduct if (best := self.hit or self.tree) else ""

    def peak_formulas(self) -> list[str]:
        """For each measured peak, its ion in `tree`, or nothing."""
        formulas = [""] * len(self.mz)
        if tree := self.tree:
            for peak, formula in zip(tree.peaks_among(self.mz), formula_texts(tree.ions), strict=True):
                if peak >= 0:
                    formulas[peak] = formula + tree.sign
        return formulas
