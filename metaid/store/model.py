"""Reading the parts of a model that ranking needs."""

from pathlib import Path

from metaid.core.errors import InputError
from metaid.fingerprints.substructures import probe
from metaid.fingerprints.vocabulary import Vocabulary
from metaid.fragmenter.model import FragmentModel
from metaid.fragmenter.score import FragmentScorer
from metaid.properties.cross_section import CrossSections
from metaid.properties.regression import METHOD, Regressor
from metaid.rank.ranker import RANKING_METHOD, Ranker
from metaid.rank.scores.fingerprints import BitStatistics
from metaid.rank.scores.spectrum import SpectrumScorer
from metaid.rank.scores.training_library import Library, TrainingStructures
from metaid.rank.scores.whitening import WhitenedCosine, Whitening
from metaid.store import hdf5
from metaid.store.stage import open_stage, require_method


def read_spectrum_scorer(model: Path) -> SpectrumScorer:
    with open_stage(model, "model") as file:
        if file.attrs["probe"] != probe():
            raise InputError(
                f"This RDKit hashes substructures unlike the one that trained {model}.\n"
                f"Install rdkit=={file.attrs['rdkit_version']}, or run metaid fingerprint and metaid train again."
            )
        structure, ion = (hdf5.read_column(file, name) for name in ("landmark_structure", "landmarks/profiles/ion"))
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
    with open_stage(model, "model") as file:
        require_method(model, file["rankers"][score], "method", RANKING_METHOD)
        return hdf5.read(file["rankers"], score, Ranker)
