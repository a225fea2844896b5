"""XML that comes from users: no DTD, no entities, and a limit on nesting."""

import io
import json
import re
from collections.abc import Iterator

from lxml import etree

from formrelay.base import exact_json
from formrelay.base.errors import BadContent
from formrelay.base.limits import Limits

Element = etree.Element

_CDATA_OR_REFERENCE = re.compile(r"<!\[CDATA\[.*?(?:\]\]>|\Z)|&#0*([0-9]{1,5});|&#x0*([0-9a-fA-F]{1,4});", re.DOTALL)
_ILLEGAL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def parse_xml(data: bytes, limits: Limits) -> Element:
    try:
        return _parse(data, limits)
    except BadContent:
        if (repaired := _with_legal_characters(data)) == data:
            raise
    return _parse(repaired, limits)


def _with_legal_characters(data: bytes) -> bytes:
    """Phones write what was typed or pasted, though XML forbids control characters and the two halves of an emoji."""

    def illegal_character(found: re.Match[str]) -> str:
        character = chr(int(found[1])) if found[1] else chr(int(found[2], 16)) if found[2] else ""
        return character if _ILLEGAL.match(character) else found[0]

    encoding = json.detect_encoding(data)
    try:
        text = _CDATA_OR_REFERENCE.sub(illegal_character, data.decode(encoding, "surrogatepass"))
    except UnicodeError:
        return data
    return _ILLEGAL.sub("\ufffd", exact_json.without_surrogates(text)).encode(encoding)


def _parse(data: bytes, limits: Limits) -> Element:
    events = etree.iterparse(
        io.BytesIO(data.lstrip()),
        events=("start", "end"),
        resolve_entities=False,
        remove_comments=True,
        remove_pis=True,
    )
    depth = 0
    try:
        for event, element in events:
            if not depth and element.getroottree().docinfo.doctype:
                raise BadContent("The XML has a <!DOCTYPE>. DTDs and entities are not accepted: remove it.")
            depth += 1 if event == "start" else -1
            limits.check("nesting", depth, "The XML's nesting")
    except etree.XMLSyntaxError as error:
        raise BadContent(f"This is not well-formed XML: {error.msg}.") from None
    root: Element = element
    return root


def local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def children(element: Element, name: str) -> Iterator[Element]:
    """The children with this local name. Namespaces are ignored, because tools disagree about them."""
    return element.iterchildren("{*}" + name)


def child(element: Element, name: str) -> Element | None:
    return next(children(element, name), None)


def attribute(element: Element, name: str) -> str:
    """The value of the attribute with this local name. Empty if there is none."""
    return next((value.strip() for key, value in element.items() if key.rpartition("}")[2] == name), "")


def form_id(root: Element) -> str | None:
    """The form id of an instance, blank or filled in. An old form without `id` is known by its namespace."""
    namespace = etree.QName(root).namespace
    shared = ("http://www.w3.org/2002/xforms", "http://opendatakit.org/submissions")
    return root.get("id", "").strip() or (None if namespace in shared else namespace)
