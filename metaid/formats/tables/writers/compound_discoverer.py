"""The table of compounds that Thermo's Compound Discoverer exports."""

import logging
import re

from metaid.formats.common.delimited import match_columns
from metaid.formats.tables.grid import Grid
from metaid.formats.tables.layouts import TableLayout, make_ids

log = logging.getLogger(__name__)

_COLUMNS = {
    "id": ("Compounds ID", "Compounds.ID", "feature_id", "ID"),
    "name": ("Name",),
    "mz": ("m/z", "mz", "m.z"),
    "rt": ("RT [min]", "RT in min", "RT..min."),
}
# Raw areas first. The study's own id for a file follows its name, as in "Area: a.raw (F1)" or R's "Area..a.raw..F1.".
_AREAS = [
    re.compile(rf"{prefix}(?:: *(?P<bare>.+)(?<!\d\))|[:. ]+(?P<file>.+?)[ .(]+F\d+[.)]?)", re.IGNORECASE)
    for prefix in ("Area", r"Norm[. ]+Area")
]
_GROUP_AREA = re.compile(r"Group[. ]Area[:. ]+(.+)", re.IGNORECASE)


def find_layout(grid: Grid) -> TableLayout | None:
    """The layout, or None for another writer's table."""
    blocks = [{c: found for c, name in enumerate(grid.header) if (found := area.fullmatch(name))} for area in _AREAS]
    groups = {found[1]: c for c, name in enumerate(grid.header) if (found := _GROUP_AREA.fullmatch(name))}
    if not (any(blocks) or groups or {"area(max.)", "rt[min]"} <= set(grid.keys)):
        return None
    if all(blocks):
        log.info(f"{grid.path}: the raw areas are read, not the normalised ones.")
    samples = {column: found["file"] or found["bare"] for column, found in (blocks[0] or blocks[1]).items()}
    if len(set(samples.values())) < len(samples):  # files of one name, from several folders
        samples = {column: re.sub(r"(?i)^.*?area[:. ]+", "", grid.header[column]) for column in samples}
    columns = match_columns(grid.header, _COLUMNS)
    ids = None if "id" in columns else make_ids(grid, columns)
    return TableLayout("Compound Discoverer", samples, columns, 60, averages={"Class": groups}, ids=ids)
