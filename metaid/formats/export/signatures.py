"""Patterns that recognise each kind of text file that metaid writes, in this release or an earlier one.

A command replaces only a file that has the signature of its own output. A table's signature is its header, up to the
last column, so that a table to which the user has added a column is no longer metaid's.
"""

import re


def _header(first: str, last: str | None = None) -> str:
    """A pattern for a header that starts with the columns `first` and ends with `last`, split by tabs or commas."""
    ending = rf"(?:[\t,].*)?[\t,](?:{last})" if last else ""
    return r"\A" + r"[\t,]".join(first.split()) + ending + r"\r?\n"


_ANY = ".*"  # a database's own columns, or those of a statistical method
_FEATURE_COLUMNS = "source feature_id status reason precursor_mz polarity adduct rt_s n_spectra n_peaks ccs line"
_IDENTIFIED = _header(_FEATURE_COLUMNS, "stated_adduct")
_CANDIDATES = _header("source feature_id rank score confidence formula adduct inchikey smiles name ids", _ANY)
_SUMMARY = _header("figure value")
_SCORES = _header(r"sample (?:response[\t,])?(?:t|pc|panel_pc)1", _ANY)
_IMPORTANCE = _header("source feature_id mz rt_s table_name", _ANY)
_ENRICHMENT = _header("set kind direction markers_in_set", "feature_ids")
_OTHER_TABLES = (
    *(_SUMMARY, _SCORES, _IMPORTANCE, _ENRICHMENT),
    _header(_FEATURE_COLUMNS, "collision_energy"),
    _header("source feature_id rank formula adduct score explained_intensity", "n_fragments"),
    _header("source feature_id formula adduct (?:substructure|class)", "probability"),
    _header("source feature_id other_source other_feature_id", "mz_difference"),
    _header("formula inchikey smiles name ids mass", _ANY),
    _header("source line id status reason"),
    _header("substructure least_count", "f1|n_structures"),
    _header("class n_structures f1 definition"),
    r"\Ainchikey[\t,]smiles\r?\n(?:[A-Z]{14}-UHFFFAOYSA-[A-Z][\t,].*\n){12}",  # a model has 12 structures or more
    r"[\t,]metaid_hit_formula[\t,]metaid_hit_adduct\r?\n",  # the user's feature table, with hits added
)
_PAGE = r"\A<!DOCTYPE html>(?s:.*?) · metaid</title>(?s:.*?)"

FEATURES = re.compile(_IDENTIFIED)
CANDIDATES = re.compile(_CANDIDATES)
TABLE = re.compile("|".join([_IDENTIFIED, _CANDIDATES, *_OTHER_TABLES]))
MZTAB = re.compile(r"\AMTD\tmzTab-version\t.*\nMTD\tmzTab-ID\tmetaid-")
SDF = re.compile(r"\A[A-Z]{14}-[A-Z]{10}-[A-Z]\n(?s:.*?)M  END\n>  <FEATURE_ID>\n.*\n\n>  <SOURCE_FILE>\n")
MGF = re.compile(r"\ABEGIN IONS\nTITLE=(.*)\nFEATURE_ID=\1\nSOURCE_FILE=")
MSP = re.compile(r"\ANAME: .*\nFEATURE_ID: .*\nSOURCE_FILE: ")
TREES_JSON = re.compile(r'\A\[\n(?:\{"source": .*"explained_intensity": .*"fragments": |\]\n\Z)')
TREES_SVG = re.compile(r'\A<svg [^>]* fill="#1c2530"><rect width="100%" height="100%" fill="#fff"/>')
GRAPHML = re.compile(r'\A<\?xml .*\n<graphml .*\n(?:<key .*\n)*<graph id="features" edgedefault="undirected">\n')
HITS_PAGE = re.compile(_PAGE + r'<nav id="overview" [^>]*data-recipe="')
STATS_PAGE = re.compile(r"\A<!DOCTYPE html>(?s:.*?)script-src 'none'\">\r?\n<title>.* · metaid</title>")
STATS_SUMMARY = re.compile(_SUMMARY)
STATS_SCORES = re.compile(_SCORES)
STATS_IMPORTANCE = re.compile(_IMPORTANCE)
STATS_MARKERS = re.compile(_header("source feature_id mz rt_s table_name", "feature_ids"))
STATS_ENRICHMENT = re.compile(_ENRICHMENT)
STATS_MATRIX = re.compile(_header("source feature_id mz rt_s", _ANY))
STATS_METHODS = re.compile(r"\AData were analysed with metaid \d")
STATS_FIGURE = re.compile(r'\A<svg class="metaid-figure" ')
