"""XML that comes from users: no DTD, no entities, and a limit on nesting."""

import io
from collections.abc import Iterator

from lxml import etree

from formrelay.base.errors import BadContent
from formrelay.base.limits import Limits

Element = etree.Element


def parse_xml(data: bytes, limits: Limits) -> Element:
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
