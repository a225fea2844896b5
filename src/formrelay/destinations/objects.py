"""Settings that the API groups in an object, such as `on_deleted`. Everywhere else each is a field of its own."""

from collections.abc import Mapping
from typing import Any

from formrelay.base.errors import BadContent
from formrelay.base.exact_json import expect_object
from formrelay.destinations import registry

_INSIDE = [field for field in map(registry.any_field, registry.FIELDS) if field.setting.inside]
OBJECTS = {
    field.setting.inside: {each.member: each.name for each in _INSIDE if each.setting.inside == field.setting.inside}
    for field in _INSIDE
}
"""For each object, the field that each of its members is."""


def outer_name(name: str) -> str:
    """The name of the object that holds a field, or else its own."""
    return registry.any_field(name).setting.inside or name


def flattened(document: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A document with the members of its objects as fields. An object is replaced whole, so what it lacks is null."""
    flat = {}
    for name, value in document.items():
        if name not in OBJECTS:
            flat[name] = value
            continue
        given = {} if value is None else expect_object(value, prefix + name, OBJECTS[name])
        if value == {}:
            raise BadContent(f"{prefix}{name}: give {registry.either(list(OBJECTS[name]))}, or use null.")
        flat |= {field: given.get(member) for member, field in OBJECTS[name].items()}
    return flat


def nested(fields: Mapping[str, Any], *, with_nulls: bool = False) -> dict[str, Any]:
    """Fields as the API has them. An object with no value in it is null."""
    document: dict[str, Any] = {}
    for name, value in fields.items():
        if name not in registry.FIELDS or (outer := outer_name(name)) == name:
            document[name] = value
        elif value is not None or with_nulls:
            document[outer] = (document.get(outer) or {}) | {registry.any_field(name).member: value}
        else:
            document.setdefault(outer, None)
    return document


def all_flattened(document: Mapping[str, Any]) -> dict[str, Any]:
    """The value of each field in a valid document, those in `auth` too."""
    return flattened(document) | flattened(document.get("auth") or {})
