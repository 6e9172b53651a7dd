"""Annotated spectra in Mascot generic format, with the field names of GNPS and matchms."""

from collections.abc import Iterable
from typing import TextIO

from metaid.formats.export.values import decimal, has_spectrum, hit_fields, known, peak_lines, signed_charge
from metaid.results.records import Result
from metaid.spectra.features import POLARITY_NAMES


def write_mgf(stream: TextIO, results: Iterable[Result]) -> None:
    """Write each feature's spectrum with its best hit.

    The formulas of the peaks go in a field, since readers take a third column of a peak for its charge.
    """
    for result in filter(has_spectrum, results):
        formulas = result.peak_formulas()
        fields = {
            "TITLE": result.feature_id,
            "FEATURE_ID": result.feature_id,
            "SOURCE_FILE": result.source,
            "PEPMASS": decimal(result.precursor_mz),
            "CHARGE": signed_charge(result),
            "IONMODE": POLARITY_NAMES[result.polarity],
            "MSLEVEL": "2",
            "RTINSECONDS": decimal(result.rt_s, 6),
            "CCS": decimal(result.ccs),
            "NAME": result.hit.name if result.hit else "",
            "FORMULA": result.formula,
            "ADDUCT": result.adduct,
            **hit_fields(result.hit),
            "PEAK_FORMULAS": ",".join(formulas) if any(formulas) else "",
        }
        lines = [f"{name}={value}" for name, value in known(fields).items()]
        stream.write("\n".join(["BEGIN IONS", *lines, *peak_lines(result), "END IONS", "", ""]))
