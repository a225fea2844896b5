"""The XML documents of OpenRosa."""

from collections.abc import Iterable

from litestar import Response
from lxml import etree

from formrelay.app.forms.blank_forms import BlankForm
from formrelay.formats.xforms.xml_input import Element
from formrelay.payloads.encoding import fit_for_xml
from formrelay.store.queries.forms import MediaFile

MEDIA_TYPE = "text/xml"


def form_list(blanks: Iterable[BlankForm], server_url: str) -> Response[bytes]:
    root = _root("xforms", "http://openrosa.org/xforms/xformsList")
    for blank in blanks:
        form, version = blank.form, blank.version
        url = f"{server_url}/forms/{form.id}/{version.version}"
        _add(
            root,
            "xform",
            formID=form.key,
            name=form.name,
            version=version.served_version or "",
            hash=f"md5:{version.xform_md5}",
            downloadUrl=f"{url}/form.xml",
            manifestUrl=f"{url}/manifest" if version.media else None,
        )
    return Response(_written(root), media_type=MEDIA_TYPE)


def manifest(media: Iterable[MediaFile], version_url: str) -> Response[bytes]:
    root = _root("manifest", "http://openrosa.org/xforms/xformsManifest")
    for each in media:
        _add(
            root, "mediaFile", filename=each.name, hash=f"md5:{each.md5}", downloadUrl=f"{version_url}/media/{each.id}"
        )
    return Response(_written(root), media_type=MEDIA_TYPE)


def xform(content: bytes) -> Response[bytes]:
    """Builds the reply for an XForm. It is XHTML that an owner wrote, so a browser must not run it on this origin."""
    inert = {"Content-Disposition": "attachment", "Content-Security-Policy": "default-src 'none'; sandbox"}
    return Response(content, media_type=MEDIA_TYPE, headers=inert)


def message(text: str, nature: str) -> bytes:
    """Builds an OpenRosa response, whose text ODK Collect shows to the phone's user."""
    root = _root("OpenRosaResponse", "http://openrosa.org/http/response")
    _element(root, "message", text).set("nature", nature)
    return _written(root)


def _root(name: str, namespace: str) -> Element:
    return etree.Element(etree.QName(namespace, name), nsmap={None: namespace})


def _element(parent: Element, name: str, text: str | None = None) -> Element:
    element = etree.SubElement(parent, etree.QName(etree.QName(parent).namespace, name))
    element.text = text and fit_for_xml(text)
    return element


def _add(root: Element, tag: str, /, **fields: str | None) -> None:
    entry = _element(root, tag)
    for name, text in fields.items():
        if text is not None:
            _element(entry, name, text)


def _written(root: Element) -> bytes:
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True)
