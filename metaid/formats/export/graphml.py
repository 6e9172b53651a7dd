"""A network as GraphML, which Cytoscape, Gephi and igraph read."""

from collections.abc import Iterable, Mapping
from typing import Any, TextIO
from xml.sax.saxutils import escape

from metaid.formats.export.values import one_line

Attributes = Mapping[str, Any]
_TYPES = {str: "string", float: "double", int: "int"}


def write_graphml(
    stream: TextIO,
    node_types: Mapping[str, type],
    edge_types: Mapping[str, type],
    nodes: Iterable[Attributes],
    edges: Iterable[tuple[int, int, Attributes]],
) -> None:
    """Only the attributes that have a type are written. An edge names its ends by their places among the nodes."""
    stream.write('<?xml version="1.0" encoding="UTF-8"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n')
    for owner, types in (("node", node_types), ("edge", edge_types)):
        for name, kind in types.items():
            stream.write(f'<key id="{owner}_{name}" for="{owner}" attr.name="{name}" attr.type="{_TYPES[kind]}"/>\n')
    stream.write('<graph id="features" edgedefault="undirected">\n')
    for number, node in enumerate(nodes):
        stream.write(f'<node id="n{number}">{_data("node", node_types, node)}</node>\n')
    for first, second, edge in edges:
        stream.write(f'<edge source="n{first}" target="n{second}">{_data("edge", edge_types, edge)}</edge>\n')
    stream.write("</graph>\n</graphml>\n")


def _data(owner: str, types: Mapping[str, type], attributes: Attributes) -> str:
    known = ((name, value) for name in types if (value := attributes[name]) is not None)
    return "".join(f'<data key="{owner}_{name}">{escape(one_line(str(value)))}</data>' for name, value in known)
