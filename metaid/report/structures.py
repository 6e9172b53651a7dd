"""Drawings of chemical structures as compact SVG."""

import re
from collections import defaultdict
from functools import lru_cache

from rdkit import Chem, rdBase
from rdkit.Chem.Draw import rdMolDraw2D

_PATH = re.compile(r"<path [^>]*?d='([^']*)' (?:style='([^']*)'|fill='([^']*)') ?/>")


@lru_cache(maxsize=1024)
def structure_svg(smiles: str, width: int = 240, height: int = 150) -> str:
    """Draw a structure on a transparent background. Returns an empty string if the SMILES cannot be read.

    The SVG holds only shapes, and none of the input's text, so a page may include it without escaping.
    """
    with rdBase.BlockLogs():
        molecule = Chem.MolFromSmiles(smiles) if smiles else None
    if molecule is None:
        return ""
    drawer = rdMolDraw2D.MolDraw2DSVG(width, height)
    options = drawer.drawOptions()
    options.clearBackground = False
    options.bondLineWidth = 1.3
    options.fixedBondLength = 24  # a limit, so that small molecules are not blown up
    options.minFontSize = 8
    options.updateAtomPalette({7: (0.13, 0.3, 0.75), 8: (0.8, 0.15, 0.15), 16: (0.65, 0.5, 0), 17: (0, 0.55, 0.2)})
    rdMolDraw2D.PrepareAndDrawMolecule(drawer, molecule)
    drawer.FinishDrawing()
    paths = _merge_paths(drawer.GetDrawingText())
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" height="{height}" '
        f'stroke-width="1.3" stroke-linecap="round" stroke-linejoin="round">{paths}</svg>'
    )


def _merge_paths(svg: str) -> str:
    """Merge RDKit's paths into one for each colour. RDKit writes a fully styled path for each half bond and letter."""
    paths = defaultdict(list)
    for outline, style, fill in _PATH.findall(svg):
        rules = dict(rule.split(":") for rule in style.split(";") if rule)
        paths[fill or rules.get("fill", "none"), rules.get("stroke", "none")].append(outline)
    merged = {colours: re.sub(r"[\s,]*([A-Z])\s*", r"\1", "".join(parts)) for colours, parts in paths.items()}
    return "".join(
        f'<path fill="{fill}" stroke="{stroke}" d="{outline.replace(", ", " ").strip()}"/>'
        for (fill, stroke), outline in merged.items()
    )
