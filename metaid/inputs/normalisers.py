"""What the user gives to normalise by: a column such as creatinine or weight, or internal standards."""

from dataclasses import replace

import numpy as np

from metaid.core.columns import BoolArray
from metaid.core.errors import InputError
from metaid.formats.tables.feature_table import FeatureTable
from metaid.inputs.sample_sheet import SampleSheet, list_names
from metaid.stats.settings import Preprocessing
from metaid.stats.study import TableBlock


def add_factors(
    blocks: list[TableBlock], tables: list[FeatureTable], sheet: SampleSheet, settings: Preprocessing
) -> list[TableBlock]:
    """The blocks, with the factors that the settings ask for. A table with none of the standards is left as it is."""
    if settings.normalise_by:
        return [_by_column(block, sheet, settings.normalise_by) for block in blocks]
    names = [settings.standard] if isinstance(settings.standard, str) else list(map(str, settings.standard))
    for name in names:
        if not any(_find(table, [name]).any() for table in tables):
            raise InputError(f"--standard {name} is not the id or name of a feature of {tables[0].path}.")
    masks = [_find(table, names) for table in tables]
    return [
        _by_standards(block, sheet, mask) if mask.any() else block for block, mask in zip(blocks, masks, strict=True)
    ]


def _find(table: FeatureTable, names: list[str]) -> BoolArray:
    """A mask of the features that have one of the names as their id or name."""
    wanted = {name.casefold() for name in names}
    return np.array(
        [bool(wanted & {a.casefold(), b.casefold()}) for a, b in zip(table.feature_id, table.name, strict=True)]
    )


def _by_column(block: TableBlock, sheet: SampleSheet, column: str) -> TableBlock:
    _require_intensities(block)
    values = sheet.numbers(column)
    if (values <= 0).any():
        raise InputError(f"{sheet.origin}: '{column}' is not above zero for {list_names(sheet.names[values <= 0])}.")
    return replace(block, normalise="given", factors=np.log10(values))


def _by_standards(block: TableBlock, sheet: SampleSheet, is_standard: BoolArray) -> TableBlock:
    """Normalise by the geometric mean of the standards."""
    _require_intensities(block)
    factors = block.levels[:, is_standard].mean(axis=1)
    if (lacking := np.isnan(factors)).any():
        raise InputError(
            f"{block.name}: an internal standard is missing in {list_names(sheet.names[lacking])}. "
            "Leave these samples out with --drop, or give other standards."
        )
    return replace(block, normalise="given", factors=factors, is_standard=is_standard)


def _require_intensities(block: TableBlock) -> None:
    if not block.is_log10:
        raise InputError(
            f"{block.name}: --normalise-by and --standard need intensities, but the values are already transformed. "
            "Say how with --input-scale log2, log10 or ln, or linear if they are not."
        )
