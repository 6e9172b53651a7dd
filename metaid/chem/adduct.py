"""Adducts: a grammar for their many spellings, and the arithmetic between a molecule and its ion."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache

from metaid.chem.formula import ELECTRON_MASS, format_formula, formula_mass, parse_formula, to_vector
from metaid.core.columns import IntArray

_ABBREVIATIONS = {
    "fa": "HCOOH",
    "formate": "HCOO",
    "hac": "CH3COOH",
    "hoac": "CH3COOH",
    "acoh": "CH3COOH",
    "aa": "CH3COOH",
    "oac": "CH3COO",
    "aco": "CH3COO",
    "ac": "CH3COO",
    "acetate": "CH3COO",
    "acn": "CH3CN",
    "mecn": "CH3CN",
    "meoh": "CH3OH",
    "isoprop": "C3H8O",
    "dmso": "C2H6OS",
    "tfa": "CF3COOH",
    "h20": "H2O",  # a common slip
    **{part.lower(): part for part in ("H", "Na", "K", "Li", "NH4", "NH3", "Cl", "Br", "H2O", "HCOO", "CH3COO")},
}
# An acid with no proton beside it stands for its anion: mzmine writes formate as [M+FA]-.
_ACIDS = ("fa", "hac", "aa", "tfa")
# The charge that a part brings, for spellings that give none.
_CHARGES = {"H": 1, "Na": 1, "K": 1, "Li": 1, "H4N": 1, "Cl": -1, "Br": -1, "HO": -1, "CHO2": -1, "C2H3O2": -1}
_CHARGES |= {"Ca": 2, "Mg": 2, "Fe": 2}
# A standard spelling is a charge carrier and then a neutral gain or loss, from these lists if any pair of them fits.
_CARRIERS = {
    1: ("", "+H", "+Na", "+K", "+NH4", "+Li", "+2Na-H", "+2K-H"),
    -1: ("", "-H", "+Cl", "+HCOO", "+CH3COO", "+Br", "+CF3COO", "+Na-2H", "+K-2H", "-CH3"),
    2: ("+2H", "+H+Na", "+2Na", "+H+K", "+H+NH4"),
    3: ("+3H",),
    -2: ("-2H",),
    -3: ("-3H",),
}
_NEUTRALS = ("", "-H2O", "-2H2O", "-3H2O", "-NH3", "-CO2", "+H2O", "+CH3CN", "+CH3OH")

_PARTS = r"(?P<multiplier>[1-9]?)(?:M|Cat)(?P<terms>(?:[+-]\d{0,2}[A-Za-z][A-Za-z0-9]*)*)"
_SPELLINGS = (
    re.compile(rf"[\[(]{_PARTS}[\])](?P<charge>[1-9]?[+-]|\++|-+|[+-][1-9])?", re.IGNORECASE),
    re.compile(rf"{_PARTS}(?P<charge>\++|-+)?", re.IGNORECASE),
)
_TERM = re.compile(r"([+-])(\d*)([A-Za-z][A-Za-z0-9]*)")
_TYPOGRAPHY = str.maketrans("\N{MINUS SIGN}\N{EN DASH}", "--", " \t*.\N{BULLET}\N{MIDDLE DOT}")


@dataclass(frozen=True)
class Adduct:
    """An ion is `multiplier` molecules plus `change`. Equal adducts compare equal, however they were spelled."""

    multiplier: int
    change: tuple[tuple[str, int], ...]  # (element, count gained), sorted
    charge: int

    @property
    def polarity(self) -> int:
        """1 for a cation, -1 for an anion."""
        return 1 if self.charge > 0 else -1

    @cached_property
    def shift_da(self) -> float:
        """The mass that the ion has beyond its molecules, with electrons counted."""
        return float(formula_mass(dict(self.change))) - self.charge * ELECTRON_MASS

    @cached_property
    def vector(self) -> IntArray:
        """The change as a formula vector. Raises ValueError for an unsupported element."""
        return to_vector(dict(self.change))

    def ion_mz(self, molecule_mass: float) -> float:
        """The m/z of this adduct of a molecule."""
        return (self.multiplier * molecule_mass + self.shift_da) / abs(self.charge)

    def molecule_mass(self, ion_mz: float) -> float:
        """The mass of the molecule whose adduct has this m/z."""
        return (ion_mz * abs(self.charge) - self.shift_da) / self.multiplier

    def ion_formula(self, molecule: IntArray) -> IntArray:
        """The formula vector of this adduct of a molecule, or of each row of molecules."""
        return self.multiplier * molecule + self.vector

    @cached_property
    def name(self) -> str:
        """The standard spelling, such as `[M+H-H2O]+`."""
        usual = (carrier + neutral for neutral in _NEUTRALS for carrier in _CARRIERS.get(self.charge, ()))
        gained = format_formula({element: count for element, count in self.change if count > 0})
        lost = format_formula({element: -count for element, count in self.change if count < 0})
        plain = (f"+{gained}" if gained else "") + (f"-{lost}" if lost else "")
        terms = next((terms for terms in usual if _sum_terms(terms)[0] == self.change), plain)
        molecules = self.multiplier if self.multiplier > 1 else ""
        charges = abs(self.charge) if abs(self.charge) > 1 else ""
        return f"[{molecules}M{terms}]{charges}{'+' if self.charge > 0 else '-'}"

    def __str__(self) -> str:
        return self.name


@lru_cache(maxsize=4096)
def parse_adduct(text: str) -> Adduct:
    """Read an adduct in any common spelling. Raises ValueError otherwise, also for an unknown one such as `[M+?]+`."""
    cleaned = text.translate(_TYPOGRAPHY)
    match = next(filter(None, (spelling.fullmatch(cleaned) for spelling in _SPELLINGS)), None)
    if match is None:
        raise ValueError(f"{text!r} is not an adduct such as [M+H]+")
    change, charge = _sum_terms(match["terms"])
    if stated := match["charge"]:
        charge = int(stated.strip("+-") or len(stated)) * (1 if "+" in stated else -1)
    if not charge:
        raise ValueError(f"the adduct {text!r} has no charge")
    return Adduct(int(match["multiplier"] or 1), change, charge)


@lru_cache(maxsize=4096)
def _sum_terms(text: str) -> tuple[tuple[tuple[str, int], ...], int]:
    """The net change of terms such as `+FA-H`, and the charge that they imply."""
    terms = _TERM.findall(text)
    if len(terms) == 1 and terms[0][:2] == ("+", "") and terms[0][2].lower() in _ACIDS:
        terms.append(("-", "", "H"))
    change: Counter[str] = Counter()
    charge = 0
    for sign, number, part in terms:
        times = int(sign + (number or "1"))
        counts = parse_formula(_ABBREVIATIONS.get(part.lower(), part))
        change.update({element: times * count for element, count in counts.items()})
        charge += times * _CHARGES.get(format_formula(counts), 0)
    return tuple(sorted((element, count) for element, count in change.items() if count)), charge
