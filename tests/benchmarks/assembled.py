"""Runs assembled from MassBank: one contributor's merged spectra with their times, and with no label but polarity."""

from dataclasses import replace

import numpy as np

from metaid.fragtree.training.records import group_records, merge_records, screen_records
from metaid.spectra.features import Features
from metaid.stages.parse import parse_spectra
from tests.benchmarks import formulas_setup as setup

CONTRIBUTORS = ("Antwerp_Univ", "AAFC", "Athens_Univ", "RIKEN")
TOGETHER_S = 15  # ions of one compound that are further apart were not measured with one method
PRECURSOR_PPM = 2.0  # the records' precursors are computed


def read_massbank(work):
    """The usable records that have a time, of any licence."""
    parts = []
    for terms in ("open", "noncommercial"):
        if not (work / f"{terms}.h5").exists():
            parse_spectra([setup.data() / "library" / terms / "massbank.tar.xz"], work / f"{terms}.h5")
        parts.append(screen_records(setup.read_features(work / f"{terms}.h5")))
    records = Features.concatenate(parts)
    return records.take((records.status == "ok") & (records.rt_s > 0))


def merge_ions(records, contributor):
    """A spectrum for each compound and adduct."""
    own = records.take(records.contributor == contributor)
    return merge_records(own, group_records(replace(own, instrument=own.contributor)))


def has_sibling(ions):
    """Whether another ion of the same compound and polarity elutes with each."""
    keys = ions.inchikey.astype("S14")
    same = (keys[:, None] == keys) & (ions.polarity[:, None] == ions.polarity)
    return (same & (np.abs(ions.rt_s[:, None] - ions.rt_s) <= TOGETHER_S)).sum(axis=1) > 1


def write_run(ions, path, adducts=False):
    """As MGF, with the row numbers as ids."""
    noise = 1 + np.random.default_rng(0).normal(0, PRECURSOR_PPM * 1e-6, len(ions))
    with path.open("w") as stream:
        for row in range(len(ions)):
            stream.write(f"BEGIN IONS\nFEATURE_ID={row}\nPEPMASS={ions.precursor_mz[row] * noise[row]:.5f}\n")
            stream.write(f"CHARGE=1{'+' if ions.polarity[row] > 0 else '-'}\nRTINSECONDS={ions.rt_s[row]:.2f}\n")
            stream.write(f"ADDUCT={ions.adduct[row]}\n" * adducts)
            stream.writelines(f"{mz:.5f} {y:.5g}\n" for mz, y in zip(ions.mz[row], ions.intensity[row], strict=True))
            stream.write("END IONS\n")
    return path
