"""The kinds of evidence that `rank.settings.Evidence` lists, and the columns that they give together."""

from importlib import import_module

from metaid.rank.evidence.base import Column, EvidenceKind
from metaid.rank.evidence.context import ContextEvidence
from metaid.rank.evidence.library import LibraryEvidence
from metaid.rank.settings import SWITCHES, Evidence


def _load(location: str) -> type[EvidenceKind]:
    module, name = location.split(".")
    return getattr(import_module(f"metaid.rank.evidence.{module}"), name)


# These two need no switch, as they do nothing without the user's files.
_FROM_USER: list[type[EvidenceKind]] = [ContextEvidence, LibraryEvidence]
_FROM_RUN = {name: _load(switch["kind"]) for name, switch in SWITCHES.items()}
_OF_KINDS = [column for kind in (*_FROM_USER, *_FROM_RUN.values()) for column in kind.columns]

# The columns of `Candidates.further`: first the terms of the score, and then what explains them.
FURTHER_COLUMNS = (
    Column("prior_score", "From the prior, which favours familiar structures", is_term=True),
    *(column for column in _OF_KINDS if column.is_term),
    Column("spectrum_rank", "Rank without further evidence", is_whole=True, higher_is_better=False),
    *(column for column in _OF_KINDS if not column.is_term),
)
FURTHER = tuple(column.name for column in FURTHER_COLUMNS)


def run_wide_kinds(evidence: Evidence) -> list[type[EvidenceKind]]:
    """The kinds that are fitted to the whole run, as far as they are switched on."""
    return [kind for name, kind in _FROM_RUN.items() if getattr(evidence, name)]


def active_kinds(evidence: Evidence) -> list[type[EvidenceKind]]:
    return [*_FROM_USER, *run_wide_kinds(evidence)]
