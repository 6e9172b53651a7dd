"""Model files: writing a trained model, and reading the parts that ranking and training need."""

import json
from dataclasses import fields
from pathlib import Path

import h5py
import rdkit

from metaid import data
from metaid.core.errors import InputError
from metaid.fingerprints.substructures import probe
from metaid.fingerprints.vocabulary import Vocabulary
from metaid.fragmenter.model import FragmentModel
from metaid.fragmenter.score import FragmentScorer
from metaid.properties.cross_section import CrossSections
from metaid.properties.regression import METHOD, Regressor
from metaid.rank.confidence.classifier import Classifier
from metaid.rank.confidence.model import Confidence
from metaid.rank.ranker import RANKING_METHOD, Ranker, Scorer
from metaid.rank.scores.fingerprints import BitStatistics
from metaid.rank.scores.spectrum import SpectrumScorer
from metaid.rank.scores.training_library import Library, TrainingStructures
from metaid.rank.scores.whitening import WhitenedCosine, Whitening
from metaid.store import hdf5
from metaid.store.stage import open_stage, require_method
from metaid.training.model import TrainedModel

_GZIP_LEVEL = 6


def write_model(file: h5py.File, model: TrainedModel) -> None:
    """Write a model's parts, rankers and summary, and record the RDKit that hashed its substructures."""
    for field in fields(model.parts):
        hdf5.write(file, field.name, getattr(model.parts, field.name), _GZIP_LEVEL)
    for score, ranker in model.rankers.items():
        hdf5.write(file, f"rankers/{score}", ranker, _GZIP_LEVEL)
    file.attrs.update(probe=probe(), rdkit_version=rdkit.__version__, summary=json.dumps(model.summary))


def read_spectrum_scorer(model: Path) -> SpectrumScorer:
    """The parts of a model that score candidates against a spectrum. Refuses a model whose bits this RDKit lacks."""
    with open_stage(model, "model") as file:
        if file.attrs["probe"] != probe():
            raise InputError(
                f"This RDKit hashes substructures unlike the one that trained {model}.\n"
                f"Install rdkit=={file.attrs['rdkit_version']}, or run metaid fingerprint and metaid train again."
            )
        structure = hdf5.read_column(file, "landmark_structure")
        ion = hdf5.read_column(file, "landmarks/profiles/ion")
        return SpectrumScorer(
            hdf5.read(file, "vocabulary", Vocabulary),
            hdf5.read(file, "statistics", BitStatistics),
            WhitenedCosine(hdf5.read(file, "whitening", Whitening)),
            Library(hdf5.read(file, "training", TrainingStructures), structure, ion),
            FragmentScorer(hdf5.read(file, "fragments", FragmentModel)),
        )


def read_properties(model: Path) -> tuple[Regressor, CrossSections]:
    """The models of retention and of cross sections."""
    with open_stage(model, "model") as file:
        for name in ("retention", "cross_sections/regressor"):
            require_method(model, file[name], "method", METHOD)
        return hdf5.read(file, "retention", Regressor), hdf5.read(file, "cross_sections", CrossSections)


def read_ranker(model: Path, score: str) -> Ranker:
    """The weights and the confidence model of one of the scores."""
    with open_stage(model, "model") as file:
        return load_ranker(file["rankers"], score)


def load_ranker(group: h5py.Group, name: str) -> Ranker:
    """Read a stored ranker. One of format 1 was never shown junk, and takes the bundled classifier of it."""
    stored = group[name]
    require_method(Path(group.file.filename), stored, "method", RANKING_METHOD)
    if "support" in stored:
        return hdf5.read(group, name, Ranker)
    with h5py.File(data.SUPPORT, "r", locking=False) as bundled:
        support = hdf5.read(bundled, "support", Classifier)
    of_best = tuple(json.loads(stored.attrs["of_best"]))
    return Ranker(hdf5.read(stored, "scorer", Scorer), of_best, hdf5.read(stored, "confidence", Confidence), support)


class BundledModel:
    """The bundled model as `training.model.InheritableParts`: each method reads one part."""

    def fragments(self) -> FragmentModel:
        return self._read("fragments", FragmentModel)

    def rankers(self) -> dict[str, Ranker]:
        with open_stage(data.MODEL, "model") as file:
            return {score: load_ranker(file["rankers"], score) for score in file["rankers"]}

    def retention(self) -> Regressor:
        return self._read("retention", Regressor)

    def cross_sections(self) -> CrossSections:
        return self._read("cross_sections", CrossSections)

    def _read[Part](self, name: str, kind: type[Part]) -> Part:
        with open_stage(data.MODEL, "model") as file:
            return hdf5.read(file, name, kind)
