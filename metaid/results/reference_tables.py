"""The tables of structure databases, of a library's fingerprints, and of models."""

from collections.abc import Iterator

import h5py
import numpy as np

from metaid.chem.formula import formula_mass
from metaid.fingerprints.vocabulary import Vocabulary
from metaid.properties.classes import Classes
from metaid.results.columns import Columns, read_extra_names, rounded, structure_columns, with_extra_columns
from metaid.store import hdf5
from metaid.store.database import read_pages


def structures(file: h5py.File) -> Iterator[Columns]:
    """A row for each structure of a database or a library."""
    extra_names = read_extra_names(file, "structures")
    for page in read_pages(file):
        measures: Columns = {"mass": rounded(formula_mass(page.formula), 6), "charge": page.charge}
        yield with_extra_columns(structure_columns(page) | measures, page, extra_names)


def refused(file: h5py.File) -> Iterator[Columns]:
    """A row for each record that was left out of a database, with the reason."""
    yield {name: hdf5.read_column(file["refused"], name) for name in ("source", "line", "id", "status", "reason")}


def bits(file: h5py.File) -> Iterator[Columns]:
    """A row for each bit of the fingerprint: how well a model predicts it, or how many library structures have it."""
    vocabulary = hdf5.read(file, "vocabulary", Vocabulary)
    columns: Columns = {"substructure": vocabulary.smarts, "least_count": vocabulary.least_count.tolist()}
    if "statistics" in file:
        names = ("frequency", "sensitivity", "specificity", "f1")
        yield columns | {name: rounded(hdf5.read_column(file["statistics"], name), 4) for name in names}
    else:
        yield columns | {"n_structures": np.bincount(file["bits/values"][:], minlength=len(vocabulary)).tolist()}


def classes(file: h5py.File) -> Iterator[Columns]:
    """A row for each compound class that a model predicts."""
    known = hdf5.read(file, "classes", Classes)
    yield {
        "class": known.name,
        "n_structures": known.structures.tolist(),
        "f1": rounded(known.f1, 4),
        "definition": known.definition,
    }


def training_structures(file: h5py.File) -> Iterator[Columns]:
    """A row for each structure on which a model was trained."""
    yield {name: hdf5.read_column(file["training"], name) for name in ("inchikey", "smiles")}
