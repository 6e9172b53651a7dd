"""The user's settings for the formula search, and the adducts that it tries by default."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from metaid.chem.adduct import Adduct, parse_adduct
from metaid.chem.formula import ELEMENTS, MOLECULE_ELEMENTS
from metaid.core.errors import InputError
from metaid.fragtree.trees.keys import MAX_COUNTS

MAX_MZ = 1500.0

PROTONATED, DEPROTONATED = parse_adduct("[M+H]+"), parse_adduct("[M-H]-")
CATION, ANION = parse_adduct("[M]+"), parse_adduct("[M]-")
OFTEN_ASSUMED = PROTONATED, DEPROTONATED  # exporting software writes these when the adduct is unknown
# The adducts that a new model is trained on, each with its share of its polarity's features. A model keeps a copy.
ADDUCT_SHARES = {
    parse_adduct(name): share
    for name, share in {
        "[M+H]+": 0.64,
        "[M+Na]+": 0.12,
        "[M+K]+": 0.02,
        "[M+NH4]+": 0.13,
        "[M+H-H2O]+": 0.08,
        "[M]+": 0.01,
        "[M-H]-": 0.72,
        "[M+Cl]-": 0.05,
        "[M+HCOO]-": 0.19,
        "[M+CH3COO]-": 0.04,
    }.items()
}

_NO_LIMITS = tuple(
    int(most) if element in MOLECULE_ELEMENTS else 0 for element, most in zip(ELEMENTS, MAX_COUNTS, strict=True)
)
_ELEMENT = re.compile(r"([A-Z][a-z]?)(?:\[(\d+)\]|(\d+))?")
_SEPARATORS = re.compile(r"[,;\s]+")


@dataclass(frozen=True)
class SearchSettings:
    """Which formulas and adducts the search may consider."""

    trust_input: bool = False  # take each stated formula and adduct as true
    adducts: tuple[Adduct, ...] = ()  # if empty, the adducts that the model was trained on
    limits: tuple[int, ...] = _NO_LIMITS  # the most atoms of each element in a molecule

    @classmethod
    def parse(cls, trust_input: bool, adducts: str | Iterable[str] | None, elements: str | None) -> Self:
        """Build the settings from the text of `--adducts` and `--elements`. Raises `InputError`."""
        listed = _parse_adducts(adducts if isinstance(adducts, str) else ",".join(adducts or ()))
        return cls(trust_input, listed, _parse_elements(elements) if elements else _NO_LIMITS)


def find_fault(adduct: Adduct) -> str:
    """Why an adduct is unsupported, as the end of a sentence; empty if it is supported."""
    if abs(adduct.charge) > 1:
        return "is multiply charged"
    others = [element for element, _ in adduct.change if element not in ELEMENTS]
    return f"holds {others[0]}, which is not supported" if others else ""


def _parse_adducts(text: str) -> tuple[Adduct, ...]:
    try:
        adducts = {parse_adduct(name) for name in re.split("[,;]", text) if name.strip()}
    except ValueError as error:
        raise InputError(f"--adducts: {error}. Separate adducts by commas: '[M+H]+,[M+Na]+'.") from error
    for adduct in adducts:
        if fault := find_fault(adduct):
            raise InputError(f"--adducts: {adduct} {fault}. Leave it out.")
    return tuple(sorted(adducts, key=str))


def _parse_elements(text: str) -> tuple[int, ...]:
    limits = dict.fromkeys(ELEMENTS, 0) | {"C": _NO_LIMITS[0], "H": _NO_LIMITS[1]}
    terms = _SEPARATORS.sub("", text)
    if _ELEMENT.sub("", terms) or any(term[0] not in MOLECULE_ELEMENTS for term in _ELEMENT.findall(terms)):
        raise InputError(
            f"--elements: cannot read {text!r}. Choose from {' '.join(MOLECULE_ELEMENTS)}, "
            "each with its highest count if you like: 'CHNOP[1]S[2]Cl'."
        )
    for element, bracketed, plain in _ELEMENT.findall(terms):
        most = _NO_LIMITS[ELEMENTS.index(element)]
        limits[element] = min(most, int(bracketed or plain or most))
    return tuple(limits.values())
