"""Construct the sample spectra, library, candidate lists and answers: `python sample_data/construct.py`.

Nothing here was measured. Queries are the ion formulas of compounds.tsv with noise added; the library is simulated by
the bundled fragment model.
"""

import csv
from pathlib import Path

import numpy as np

from metaid import data
from metaid.chem.adduct import parse_adduct
from metaid.chem.formula import ELECTRON_MASS, formula_mass, formula_vector
from metaid.core.columns import Ragged, texts
from metaid.fingerprints.structures import SEPARATOR, merge_isomers, tabulate
from metaid.formats.common.delimited import write_rows
from metaid.fragmenter.explain import Explainer
from metaid.fragmenter.model import FragmentModel
from metaid.fragmenter.peaks import Spectra
from metaid.store import hdf5
from metaid.store.database import look_up
from metaid.store.stage import open_stage

HERE = Path(__file__).parent
ERROR_PPM = 1.5
LIST_LENGTH, LIBRARY_ISOMERS, LIBRARY_PEAKS = 12, 3, 14
rng = np.random.default_rng(0)


def measured(mz):
    return mz * (1 + 1e-6 * rng.normal(0, ERROR_PPM, np.shape(mz)))


def peak_lines(mz, intensity, precursor_mz):
    """With errors in mass and height, and a few peaks of noise."""
    mz = np.r_[measured(mz), rng.uniform(50, precursor_mz, 3)]
    intensity = np.r_[intensity / intensity.max() * rng.lognormal(0, 0.15, len(intensity)), rng.uniform(0.003, 0.01, 3)]
    return "".join(f"{mz[peak]:.4f} {1e5 * intensity[peak]:.0f}\n" for peak in np.argsort(mz))


def query(number, compound, molecule):
    adduct = parse_adduct(compound["adduct"])
    formulas, heights = zip(*(ion.split(":") for ion in compound["ions"].split()), strict=True)
    mz = formula_mass(np.array([formula_vector(formula) for formula in formulas])) - adduct.charge * ELECTRON_MASS
    precursor_mz = adduct.ion_mz(formula_mass(molecule.formula[0]))
    return (
        f"BEGIN IONS\nFEATURE_ID={number}\nPEPMASS={measured(precursor_mz):.4f}\nCHARGE=1{adduct.name[-1]}\n"
        f"RTINSECONDS={compound['rt_s']}\n{peak_lines(mz, np.array(heights, float), precursor_mz)}END IONS\n\n"
    )


def simulated_record(scorer, structure, name, adduct):
    precursor_mz = parse_adduct(adduct).ion_mz(formula_mass(structure.formula))
    no_peaks = Ragged.of([[]], np.float64), Ragged.of([[]], np.float32)
    predicted = scorer.explain(structure.graphs, Spectra(precursor_mz, texts([adduct]), np.array([10.0]), *no_peaks))
    strongest = np.argsort(-predicted.predicted_intensity)[:LIBRARY_PEAKS]
    peaks = peak_lines(predicted.predicted_mz[strongest], predicted.predicted_intensity[strongest], precursor_mz[0])
    return (
        f"Name: {name}\nSMILES: {structure.smiles[0]}\nPrecursor_type: {adduct}\nPrecursorMZ: {precursor_mz[0]:.4f}\n"
        f"Comments: simulated, not measured\nNum Peaks: {len(peaks.splitlines())}\n{peaks}\n"
    )


def write_table(name, header, rows):
    with (HERE / name).open("w", encoding="utf-8") as stream:
        write_rows(stream, header, rows)


def main():
    with (HERE / "compounds.tsv").open() as stream:
        compounds = list(csv.DictReader(stream, delimiter="\t"))
    molecules = [tabulate([compound["smiles"]])[0] for compound in compounds]
    numbered = list(enumerate(zip(compounds, molecules, strict=True), 1))
    queries = "".join(query(number, *pair) for number, pair in numbered)
    (HERE / "queries.mgf").write_text("# Constructed, not measured: see README.md.\n\n" + queries)
    answers = [(number, c["name"], c["adduct"], m.inchikey[0], m.smiles[0]) for number, (c, m) in numbered]
    write_table("truth.tsv", ["feature_id", "name", "adduct", "inchikey", "smiles"], answers)

    with open_stage(data.MODEL) as file:
        scorer, lists, records = Explainer(hdf5.read(file, "fragments", FragmentModel)), [], []
    for number, (compound, molecule) in numbered:
        isomers = look_up([data.STRUCTURES], molecule.mass)
        isomers = isomers.take((isomers.charge == molecule.charge) & (isomers.name != ""))
        order = np.lexsort((rng.random(len(isomers)), isomers.skeletons != molecule.skeletons))
        listed = merge_isomers(isomers.take(order[:LIST_LENGTH]))
        lists += [(number, s, name.split(SEPARATOR)[0]) for s, name in zip(listed.smiles, listed.name, strict=True)]
        for row in order[:LIBRARY_ISOMERS]:
            name = isomers.name[row].split(SEPARATOR)[0]
            records.append(simulated_record(scorer, isomers.take([row]), name, compound["adduct"]))
    write_table("candidates.tsv", ["feature_id", "smiles", "name"], lists)
    (HERE / "library.msp").write_text("".join(records), encoding="utf-8")


if __name__ == "__main__":
    main()
