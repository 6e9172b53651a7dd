"""The fragment model's speed on CASMI 2016's candidate lists, on one core, beside RDKit describing the same structures.

    python -m tests.benchmarks.fragment_speed [--model MODEL.h5] [--every 10]

The peer parses each SMILES and makes one Morgan fingerprint of it, which is about the least that any method does with
a candidate. Times are CPU times, after compiling. The model starts from graphs, as an indexed database holds them.
"""

import csv
import gzip
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import click
import h5py
import numpy as np
from rdkit import Chem
from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator
from threadpoolctl import threadpool_limits

from metaid.chem.formula import MOLECULE_ELEMENTS
from metaid.chem.graph import Graphs
from metaid.data import MODEL
from metaid.fragmenter.model import FragmentModel
from metaid.fragmenter.peaks import Spectra
from metaid.fragmenter.score import FragmentScorer
from metaid.stages.parse import parse_spectra
from metaid.store import hdf5
from tests.benchmarks.formulas_setup import data, read_features

TOLERANCE_PPM = 10.0


def read_spectra(folder):
    with tempfile.TemporaryDirectory() as scratch:
        parse_spectra([folder / "spectra.mgf"], Path(scratch, "spectra.h5"), jobs=1)
        features = read_features(Path(scratch, "spectra.h5"))
    tolerance_ppm = np.full(len(features), TOLERANCE_PPM)
    spectra = Spectra(features.precursor_mz, features.adduct, tolerance_ppm, features.mz, features.intensity)
    return features.feature_id, spectra


def read_lists(folder):
    lists = defaultdict(list)
    with gzip.open(folder / "candidates.tsv.gz", "rt") as stream:
        for row in csv.DictReader(stream, delimiter="\t"):
            lists[row["feature_id"]].append(row["smiles"])
    return lists


def is_supported(mol):
    return len(Chem.GetMolFrags(mol)) == 1 and all(atom.GetSymbol() in MOLECULE_ELEMENTS for atom in mol.GetAtoms())


@click.command()
@click.option("--model", type=click.Path(exists=True, path_type=Path), default=MODEL, help="[default: the bundled one]")
@click.option("--every", default=10, help="Take every n-th spectrum, with its whole list.")
def main(model, every):
    folder = data() / "benchmarks" / "casmi2016"
    (ids, spectra), lists, morgan = read_spectra(folder), read_lists(folder), GetMorganGenerator(radius=2)
    with h5py.File(model) as file:
        scorer = FragmentScorer(hdf5.read(file, "fragments", FragmentModel))
    scorer.score(Graphs.of([Chem.MolFromSmiles("CCO")]), spectra.take([0]))  # compiles
    scored = described = own_s = peer_s = 0
    with threadpool_limits(1):
        for row in range(0, len(ids), every):
            start = time.process_time()
            mols = [mol for smiles in lists[ids[row]] if (mol := Chem.MolFromSmiles(smiles))]
            described += len([morgan.GetFingerprint(mol) for mol in mols])
            peer_s += time.process_time() - start
            graphs = Graphs.of(list(filter(is_supported, mols)))
            start = time.process_time()
            scored += len(scorer.score(graphs, spectra.take([row])))
            own_s += time.process_time() - start
    own, peer = scored / own_s, described / peer_s
    click.echo(f"{scored:,} candidates: {own:,.0f} a second; RDKit {peer:,.0f} a second; ratio {own / peer:.2f}")


if __name__ == "__main__":
    main()
