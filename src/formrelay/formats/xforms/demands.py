"""What a phone demands of each answer beyond its type, so that a person who types in a paper form is held to it too.

These are read from the form's file when they are needed. They are no part of a version, and never refuse a record.
"""

from collections.abc import Iterator

from msgspec import Struct

from formrelay.base.limits import Limits
from formrelay.formats.xforms.kobo_groups import expand_groups, row_type
from formrelay.formats.xforms.paths import resolve
from formrelay.formats.xforms.sheets import Sheets, is_disabled, standard_heading
from formrelay.formats.xforms.xml_input import Element, children, local_name, parse_xml

_WHOLE = ("int", "integer", "long")
_NEVER = ("", "no", "false", "false()")
_MEDIA = {"image": "image", "photo": "image", "audio": "audio", "video": "video"}


class Demand(Struct, frozen=True):
    required: bool = False  # at least sometimes: formulas are not run
    whole: bool = False
    one_point: bool = False
    medium: str | None = None  # "image", "audio" or "video"


Demands = dict[str, Demand]  # here by the question's path


def _demand(kind: str, required: str, calculation: str, medium: str) -> Demand:
    is_required = required.strip().lower() not in _NEVER and not calculation
    return Demand(is_required, kind in _WHOLE, kind == "geopoint", _MEDIA.get(medium))


def demands_of_xform(xform: bytes, limits: Limits) -> Demands:
    root = parse_xml(xform, limits)
    binds: dict[str, dict[str, str]] = {}
    for bind in root.iterfind("{*}head/{*}model//{*}bind"):
        binds.setdefault(resolve(bind.get("nodeset") or bind.get("ref", ""), ""), {}).update(bind.items())
    bound = {bind["id"]: path for path, bind in binds.items() if "id" in bind}

    def media(parent: Element, context: str) -> Iterator[tuple[str, str]]:
        for element in parent:
            reference = element.get("ref") or element.get("nodeset")
            path = resolve(reference, context) if reference else bound.get(element.get("bind", ""), context)
            if local_name(element) == "upload":
                yield path, element.get("mediatype", "").partition("/")[0]
            elif local_name(element) in ("group", "repeat"):
                yield from media(element, path)

    uploads = dict(each for body in children(root, "body") for each in media(body, ""))
    demands = {}
    for path in binds.keys() | uploads.keys():
        settings = binds.get(path, {})
        kind = settings.get("type", "").rpartition(":")[2].lower()
        demands[path] = _demand(
            kind, settings.get("required", ""), settings.get("calculate", ""), uploads.get(path, "")
        )
    return demands


def demands_of_sheets(sheets: Sheets) -> Demands:
    """For a form that could not be compiled to an XForm."""
    survey, choices = (
        [{standard_heading(heading): text for heading, text in row.items()} for row in sheets.get(name) or ()]
        for name in ("survey", "choices")
    )
    demands = {}
    groups: list[str] = []
    for row in expand_groups([row for row in survey if not is_disabled(row)], choices):
        kind, name = row_type({"type": row.get("type", "").lower()}), row.get("name", "")
        if kind.startswith("end_"):
            del groups[-1:]
        elif kind.startswith("begin_"):
            groups.append(name)
        else:
            demands["/".join([*groups, name])] = _demand(
                kind, row.get("required", ""), row.get("calculation", ""), kind
            )
    return demands
