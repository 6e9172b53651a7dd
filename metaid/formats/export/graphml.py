"""The network of related features as GraphML, which Cytoscape, Gephi and igraph read."""

from collections.abc import Iterable, Mapping
from typing import Any, TextIO
from xml.sax.saxutils import escape

from metaid.formats.export.values import one_line

# The attributes of nodes and of edges, with their GraphML types.
_ATTRIBUTES = {
    "node": {
        **dict.fromkeys(("name", "source", "status", "polarity", "formula", "adduct", "classes"), "string"),
        **dict.fromkeys(("hit_name", "inchikey", "smiles", "ion_group", "relation", "library_name"), "string"),
        **dict.fromkeys(("precursor_mz", "rt_s", "confidence"), "double"),
        "level": "int",
    },
    "edge": {"kind": "string", "label": "string", "strength": "double", "mz_difference": "double"},
}


def write_graphml(stream: TextIO, features: Iterable[dict[str, Any]], edges: Iterable[dict[str, Any]]) -> None:
    """Write a network from the rows of the `features` and `edges` tables of a file of ranks."""
    stream.write('<?xml version="1.0" encoding="UTF-8"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n')
    for element, types in _ATTRIBUTES.items():
        for name, kind in types.items():
            stream.write(f'<key id="{element}_{name}" for="{element}" attr.name="{name}" attr.type="{kind}"/>\n')
    stream.write('<graph id="features" edgedefault="undirected">\n')
    numbers = {}
    for number, feature in enumerate(features):
        numbers[feature["source"], feature["feature_id"]] = number
        # Cytoscape labels a node by its `name`, so that is the feature's id.
        node = feature | {"name": feature["feature_id"], "hit_name": feature["name"]}
        stream.write(f'<node id="n{number}">{_data_elements("node", node)}</node>\n')
    for edge in edges:
        first = numbers[edge["source"], edge["feature_id"]]
        second = numbers[edge["other_source"], edge["other_feature_id"]]
        stream.write(f'<edge source="n{first}" target="n{second}">{_data_elements("edge", edge)}</edge>\n')
    stream.write("</graph>\n</graphml>\n")


def _data_elements(element: str, row: Mapping[str, Any]) -> str:
    """The XML for the attributes of a node or an edge that have a value."""
    return "".join(
        f'<data key="{element}_{name}">{escape(one_line(str(row[name])))}</data>'
        for name in _ATTRIBUTES[element]
        if row[name] is not None
    )
