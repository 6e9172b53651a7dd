"""Constructed spectra: exact masses of well-known fragments."""

from dataclasses import MISSING, fields

import numpy as np

from metaid.chem.adduct import parse_adduct
from metaid.chem.formula import ELECTRON_MASS, format_formula, formula_mass, formula_vector, parse_formula
from metaid.chem.isotopes import isotope_patterns
from metaid.core.columns import Ragged, texts
from metaid.fragtree.trees.keys import pack
from metaid.spectra.features import OK, Features

CAFFEINE = "C8H10N4O2", "[M+H]+", "C8H11N4O2 C6H8N3O C5H8N3 C4H7N2 C3H5N2 C5H5N3O"
TRYPTOPHAN = "C11H12N2O2", "[M+H]+", "C11H10NO2 C9H8NO C10H11N2 C10H10N C8H8N C9H10N C11H8NO"
ATRAZINE = "C8H14ClN5", "[M+H]+", "C8H15ClN5 C5H9ClN5 C4H7ClN3 C4H6N3 C2H3ClN3 CH4ClN2 C5H8N5"
CHOLINE = "C5H14NO", "[M]+", "C5H14NO C3H10N C3H8N C2H5O"
CITRATE = "C6H8O7", "[M-H]-", "C5H3O3 C3H3O3 C4H5O2 C5H5O4 C6H5O6 C3H5O"
RUTIN = "C27H30O16", "[M+H]+", "C15H11O7 C21H21O12 C6H9O3 C4H5O2 C4H7O C6H11O4"
SUCROSE = "C12H22O11", "[M+Na]+", "C12H22O11Na C6H12O6Na C6H10O5Na"
TRIOLEIN = "C57H104O6", "[M+NH4]+", "C39H71O4 C57H105O6 C18H33O C21H39O3 C18H31 C7H11 C6H9"
GINSENOSIDE = "C54H92O23", "[M+HCOO]-", "C54H91O23 C48H81O18 C42H71O13 C36H61O8 C6H11O6 C6H9O5 C4H5O3 C8H13O7"
COMPOUNDS = CAFFEINE, TRYPTOPHAN, ATRAZINE, CITRATE, RUTIN, SUCROSE, TRIOLEIN, GINSENOSIDE

_NUMBERS = {"line": np.int64, "polarity": np.int8, "charge": np.int8, "n_spectra": np.int32}
_NUMBERS |= dict.fromkeys(("precursor_mz", "rt_s", "ccs"), np.float64)
_PEAKS = {"mz": np.float64, "intensity": np.float32, "ms1_mz": np.float64, "ms1_intensity": np.float32}


def key(text):
    return int(pack(formula_vector(text)))


def row_of(compound, /, **columns):
    """One feature without labels, as a dictionary. Its fragments grow weaker in the order given."""
    formula, name, fragments = compound
    adduct = parse_adduct(name)
    mz = np.array([formula_mass(parse_formula(ion)) for ion in fragments.split()]) - adduct.polarity * ELECTRON_MASS
    order = np.argsort(mz)
    return {
        "precursor_mz": adduct.ion_mz(float(formula_mass(parse_formula(formula)))),
        "polarity": adduct.polarity,
        "mz": mz[order],
        "intensity": 100 * 0.7**order,
    } | columns


def record_of(compound, /, **columns):
    """Only the first block of an InChIKey is read, and a structure is only checked to be there."""
    labels = {"formula": compound[0], "adduct": compound[1], "smiles": "C", "inchikey": compound[0].ljust(14, "X")}
    return row_of(compound, **labels | columns)


def survey_of(compound):
    formula, name, _ = compound
    ratio, shift_da = isotope_patterns(parse_adduct(name).ion_formula(formula_vector(formula))[None])
    seen = ratio[0] > 0.005
    return {"ms1_mz": row_of(compound)["precursor_mz"] + shift_da[0, seen], "ms1_intensity": ratio[0, seen]}


def features_of(*rows):
    defaults = {"status": OK, "source": "run.mgf", "n_spectra": 1, "rt_s": np.nan, "ccs": np.nan}
    rows = [defaults | {"feature_id": str(number)} | row for number, row in enumerate(rows)]

    def column(name):
        if name in _PEAKS:
            return Ragged.of([row.get(name, []) for row in rows], _PEAKS[name])
        if name in _NUMBERS:
            return np.array([row.get(name, 0) for row in rows], _NUMBERS[name])
        return texts(row.get(name, "") for row in rows)

    return Features(**{field.name: column(field.name) for field in fields(Features) if field.default is MISSING})


def named(hypotheses):
    return list(zip(map(format_formula, hypotheses.formula), hypotheses.adduct, strict=True))
