"""What the XML formats share: telling them apart, parsing them safely, and reporting damage."""

from lxml import etree

from metaid.core.errors import InputError
from metaid.formats.common.files import HEAD_BYTES, Member

SAFE_PARSING = {"resolve_entities": False, "no_network": True, "load_dtd": False}
_FORMATS = {"mzML": "mzML", "indexedmzML": "mzML", "mzXML": "mzXML", "CEF": "CEF"}  # by their root elements


def detect_xml_format(member: Member) -> str:
    """`mzML`, `mzXML` or `CEF`. Raises `InputError` for any other file, and for one with a DOCTYPE.

    Entities can be declared only in a DOCTYPE, which none of the formats has, so refusing it keeps them all out.
    """
    parser = etree.XMLPullParser(["start"], recover=True, **SAFE_PARSING)
    parser.feed(member.stream.peek(HEAD_BYTES))
    root = next((element for _, element in parser.read_events()), None)
    name = "" if root is None else str(root.tag).rpartition("}")[2]
    if name.lower() == "html":
        raise InputError(f"{member} is a web page, not a file of spectra. If it was downloaded, check the link.")
    if root is None or name not in _FORMATS:
        start = f"<{name[:40]}>" if name else "`<`"
        cure = " Convert it to mzML with OpenMS's FileConverter." if name == "mzData" else ""
        raise InputError(f"{member} starts with {start}, but is neither mzML, mzXML, Agilent CEF nor mzSpecLib.{cure}")
    if root.getroottree().docinfo.doctype:
        raise InputError(f"{member} has a DOCTYPE, which {_FORMATS[name]} never needs. Remove it, or export it again.")
    return _FORMATS[name]


def damage_error(label: str, error: Exception) -> InputError:
    """The error to raise for a file on which the parser failed."""
    cause = str(error).strip().partition("\n")[0][:120]
    return InputError(f"{label} is damaged or cut short ({cause}). Copy or convert it again.")
