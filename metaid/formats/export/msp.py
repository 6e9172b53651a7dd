"""Annotated spectra in NIST's MSP format, with the field names of MS-DIAL and matchms."""

from collections.abc import Iterable
from typing import TextIO

from metaid.formats.export.values import decimal, has_spectrum, hit_fields, known, one_line, peak_lines, signed_charge
from metaid.results.records import Result
from metaid.spectra.features import POLARITY_NAMES


def write_msp(stream: TextIO, results: Iterable[Result]) -> None:
    """Write each feature's spectrum with its best hit.

    A record must have a name, so one without a named hit is called after its feature.
    """
    for result in filter(has_spectrum, results):
        fields = {
            "NAME": (result.hit and one_line(result.hit.name)) or f"Feature {result.feature_id}",
            "FEATURE_ID": result.feature_id,
            "SOURCE_FILE": result.source,
            "PRECURSORMZ": decimal(result.precursor_mz),
            "PRECURSORTYPE": result.adduct,
            "CHARGE": signed_charge(result),
            "IONMODE": POLARITY_NAMES[result.polarity].capitalize(),
            "RTINSECONDS": decimal(result.rt_s, 6),  # readers disagree on the unit of RETENTIONTIME
            "CCS": decimal(result.ccs),
            "FORMULA": result.formula,
            **hit_fields(result.hit),
            "Num Peaks": str(len(result.mz)),
        }
        lines = [f"{name}: {value}" for name, value in known(fields).items()]
        for peak, formula in zip(peak_lines(result), result.peak_formulas(), strict=True):
            lines.append(f'{peak}\t"{formula}"' if formula else peak)
        stream.write("\n".join([*lines, "", ""]))
