"""The lines that a model carries about its library and its quality."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from metaid.properties.classes import MIN_STRUCTURES_FOR_F1, Classes
from metaid.rank.settings import SCORES
from metaid.training.candidate_lists import CandidateList
from metaid.training.corpus import MIN_STRUCTURES_FOR_FRAGMENTS, MIN_STRUCTURES_FOR_RANKER, Corpus
from metaid.training.model import ModelParts, SummaryLines
from metaid.training.ranker import cross_validate_top1


def summarise_training(corpus: Corpus, parts: ModelParts) -> SummaryLines:
    """The size of the library, the kernel weights, the quality of the bits, and what was inherited."""
    positive = int((corpus.references.features.polarity > 0).sum())
    lines = [
        ("trained on", f"{len(corpus):,} spectra ({positive:,} positive) of {len(corpus.structures):,} structures")
    ]
    if corpus.landmarks < len(corpus):
        lines.append(("landmarks", f"{corpus.landmarks:,} of those spectra"))
    weights = sorted(zip(parts.mixture.weights, parts.landmarks.terms, strict=True), reverse=True)
    lines.append(("kernel weights", ", ".join(f"{term} {weight:.3f}" for weight, term in weights)))
    f1 = parts.statistics.f1
    lines.append(("cross-validated", f"mean F1 {f1.mean():.3f} over {len(f1):,} bits; {(f1 >= 0.5).sum():,} reach 0.5"))
    inherited = [f"formula {part.replace('_', ' ')}" for part in parts.tree_model.inherited]
    if not corpus.fits_fragments:
        inherited.append(f"the fragment model (it needs {MIN_STRUCTURES_FOR_FRAGMENTS:,} structures)")
    if not corpus.fits_ranker:
        inherited.append(f"a ranker that leaves out the SVMs (its own needs {MIN_STRUCTURES_FOR_RANKER} structures)")
    if inherited:
        lines.append(("inherited", "from the bundled model: " + ", ".join(inherited)))
    return lines


def summarise_ranking(lists: Sequence[CandidateList]) -> SummaryLines:
    """How often each score ranks the truth first, for compounds that are new to the model and for known ones."""
    hits = {name: cross_validate_top1(lists, name) for name in SCORES}
    is_known = np.array([candidates.is_known for candidates in lists])
    lines = []
    for kind, rows in (("new", ~is_known), ("known", is_known)):
        if rows.any():
            rates = ", ".join(f"{name} {hits[name][rows].mean():.1%}" for name in SCORES)
            setting = f"{rows.sum():,} noisy held-out queries, against database and generated isomers"
            lines.append((f"top 1, {kind} compounds", f"{rates} ({setting})"))
    return lines


def summarise_classes(classes: Classes) -> SummaryLines:
    """The number of classes, and the mean F1 of the classes with enough structures to measure it."""
    f1 = classes.f1[classes.structures >= MIN_STRUCTURES_FOR_F1]
    if not len(f1):
        return [("classes", str(len(classes)))]
    among = f"the {len(f1)} with {MIN_STRUCTURES_FOR_F1} structures or more"
    return [("classes", f"{len(classes)}; cross-validated mean F1 {f1.mean():.3f} over {among}")]


def summarise_credits(corpus: Corpus) -> SummaryLines:
    """The library's contributors and licences, each with its number of spectra."""
    features = corpus.references.features
    lines = []
    for label, column in (("contributors", features.contributor), ("licences", features.licence)):
        counts = Counter(name or "not stated" for cell in column for name in cell.split("; "))
        lines.append((label, ", ".join(f"{name} ({count:,})" for name, count in counts.most_common())))
    return lines
