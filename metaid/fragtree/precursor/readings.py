"""Readings of a feature: what its ion would be if the input had one of the usual faults."""

from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from metaid.chem.adduct import Adduct, parse_adduct
from metaid.chem.formula import BR, CL, ISOTOPES
from metaid.chem.isotopes import CARBON_13_SHIFT_DA
from metaid.core.columns import texts
from metaid.fragtree.search.settings import DEPROTONATED, OFTEN_ASSUMED, PROTONATED
from metaid.fragtree.trees.peaks import rounding_da
from metaid.spectra.features import POLARITY_NAMES, Features


class Fault(Enum):
    """What may be wrong with a stated precursor. The value completes "N features with ..."."""

    CARBON_13 = "a 13C peak as precursor"
    CHLORINE_37 = "a 37Cl peak as precursor"
    BROMINE_81 = "an 81Br peak as precursor"
    NEUTRAL_MASS = "a neutral mass as precursor"
    POLARITY = "the wrong polarity"
    SURVEY_MZ = "a precursor m/z that the survey scan contradicts"
    SURVEY_ISOTOPE = "an isotope peak as precursor"


# The odds of each fault in a run that shows no sign of it. Instruments do pick isotope peaks, whereas neutral masses
# and wrong polarities come in whole files. A survey peak outranks a stated value that misses it.
USUAL_ODDS = {
    Fault.CARBON_13: 0.01,
    Fault.CHLORINE_37: 0.001,
    Fault.BROMINE_81: 0.0002,
    Fault.NEUTRAL_MASS: 0.001,
    Fault.POLARITY: 0.005,
    Fault.SURVEY_MZ: 20.0,
}
ISOTOPE_NAMES = {Fault.CARBON_13: "13C", Fault.CHLORINE_37: "37Cl", Fault.BROMINE_81: "81Br"}
ISOTOPE_SHIFTS_DA = {
    Fault.CARBON_13: CARBON_13_SHIFT_DA,
    Fault.CHLORINE_37: ISOTOPES["Cl"][37][0] - ISOTOPES["Cl"][35][0],
    Fault.BROMINE_81: ISOTOPES["Br"][81][0] - ISOTOPES["Br"][79][0],
}
ISOTOPE_FAULTS = {*ISOTOPE_SHIFTS_DA, Fault.SURVEY_ISOTOPE}
HALOGENS = {Fault.CHLORINE_37: CL, Fault.BROMINE_81: BR}
_PLAIN_ADDUCTS = {1: PROTONATED, -1: DEPROTONATED}


@dataclass(frozen=True)
class Reading:
    """The ion that a feature is, if it has a certain fault."""

    fault: Fault
    precursor_mz: float
    polarity: int

    def apply(self, feature: Features) -> Features:
        """Correct a table of one feature. Its peaks stay as they are."""
        adduct = feature.adduct[0]
        if self.fault is Fault.POLARITY and adduct:
            adduct = _PLAIN_ADDUCTS[self.polarity].name
        return replace(
            feature,
            precursor_mz=np.array([self.precursor_mz]),
            polarity=np.array([self.polarity], np.int8),
            adduct=texts([adduct]),
        )

    def describe(self, stated_mz: float) -> str:
        """What is wrong with the stated feature, as a clause."""
        stated, ion = f"the stated precursor {stated_mz:.4f}", f"m/z {self.precursor_mz:.4f}"
        if self.fault is Fault.POLARITY:
            return f"the ion is {POLARITY_NAMES[self.polarity]}, not {POLARITY_NAMES[-self.polarity]} as stated"
        if self.fault is Fault.NEUTRAL_MASS:
            return f"{stated} is the neutral mass of an ion at {ion}"
        if self.fault is Fault.SURVEY_MZ:
            return f"{stated} is the survey scan's peak at {ion}"
        if self.fault is Fault.SURVEY_ISOTOPE:
            return f"{stated} is the M+{stated_mz - self.precursor_mz:.0f} isotope peak of the survey scan's {ion}"
        return f"{stated} is the {ISOTOPE_NAMES[self.fault]} isotope peak of an ion at {ion}"


def list_readings(stated_mz: float, polarity: int, stated_adduct: str) -> list[Reading]:
    """The readings that need no survey scan. A stated adduct that binds also binds the polarity."""
    adduct: Adduct = parse_adduct(stated_adduct) if stated_adduct else _PLAIN_ADDUCTS[polarity]
    masses = {fault: stated_mz - shift_da for fault, shift_da in ISOTOPE_SHIFTS_DA.items()}
    if adduct.change:
        masses[Fault.NEUTRAL_MASS] = adduct.ion_mz(stated_mz)
    if step := rounding_da(np.array([stated_mz])):  # the search allows for rounding only where it sees it
        masses = {fault: round(mz / step) * step for fault, mz in masses.items()}
    readings = [Reading(fault, mz, polarity) for fault, mz in masses.items()]
    return [*readings, Reading(Fault.POLARITY, stated_mz, -polarity)] if adduct in OFTEN_ASSUMED else readings
