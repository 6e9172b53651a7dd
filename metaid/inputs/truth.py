"""The right answers to a stage file's features."""

import logging
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from metaid.chem.adduct import parse_adduct
from metaid.chem.formula import format_formula, parse_formula
from metaid.chem.structure import StructureError, skeleton, standardise
from metaid.core.errors import InputError
from metaid.evaluation.accuracy import Truth
from metaid.formats.structures.truth import Answer, read_answers
from metaid.store import hdf5
from metaid.store.stage import open_stage

log = logging.getLogger(__name__)


def find_truths(stage: Path, table: Path | None) -> list[Truth]:
    """Find the right answers in a table, or without one in the structures that the features themselves state."""
    with open_stage(stage) as file:
        names = ("source", "feature_id", "polarity", "adduct", "inchikey", "smiles")
        sources, ids, polarities, adducts, inchikeys, smiles = (hdf5.read_column(file["features"], n) for n in names)
    if table is None:
        stated = (Answer(0, ids[i], sources[i], "", adducts[i], inchikeys[i], smiles[i]) for i in range(len(ids)))
        answers = {row: answer for row, answer in enumerate(stated) if answer.inchikey}
    else:
        answers = _match_features(read_answers(table), list(zip(sources, ids, strict=True)), table)
    if not answers:
        cure = f"No feature_id of {table} is in it." if table else "Give them with --truth."
        raise InputError(f"{stage} has no feature with a known answer. {cure}")
    return [
        _standardise_answer(answer, row, (sources[row], ids[row]), int(polarities[row]), table or stage)
        for row, answer in sorted(answers.items())
    ]


def _match_features(answers: list[Answer], keys: list[tuple[str, str]], table: Path) -> dict[int, Answer]:
    """Map rows of the features to their answers. `keys` has each feature's source and id."""
    rows_of = defaultdict(list)
    for row, (source, feature_id) in enumerate(keys):
        rows_of["", feature_id].append(row)  # for an answer that names no source
        rows_of[source, feature_id].append(row)
    matched: dict[int, Answer] = {}
    for answer in answers:
        rows = rows_of[answer.source, answer.feature_id]
        place = f"{table}, line {answer.line}: feature {answer.feature_id}"
        if len(rows) > 1:
            raise InputError(f"{place} is in {keys[rows[0]][0]} and in {keys[rows[1]][0]}. Add a source column.")
        if rows and matched.setdefault(rows[0], answer) is not answer:
            raise InputError(f"{place} has an answer on line {matched[rows[0]].line} already. Keep one.")
    if matched and len(matched) < len(answers):
        log.warning("%d rows of %s name no feature of this run, and are left out.", len(answers) - len(matched), table)
    return matched


def _standardise_answer(answer: Answer, row: int, key: tuple[str, str], polarity: int, origin: Path) -> Truth:
    """Check an answer, and spell its structure, formula and adduct as metaid does."""
    inchikeys = {answer.inchikey.upper()} if answer.inchikey else set()
    formula = answer.formula.rstrip("+-")
    with suppress(StructureError):
        structure = standardise(answer.notation)
        inchikeys.add(structure.inchikey)
        formula = structure.formula
    try:
        if not inchikeys and not formula:
            raise ValueError("there is no readable structure, InChIKey or formula")
        formula = format_formula(parse_formula(formula)) if formula else ""
        adduct = parse_adduct(answer.adduct).name if answer.adduct else ""
    except ValueError as error:
        raise InputError(f"{origin}, line {answer.line}: {error}.") from error
    skeletons = frozenset(skeleton(inchikey).encode() for inchikey in inchikeys)
    return Truth(row, key, polarity, skeletons, formula, adduct)
