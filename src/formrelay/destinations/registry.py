"""Finds the types of destination in `types`, and says which of them a destination has."""

import pkgutil
from importlib import import_module

import msgspec

from formrelay.base.caches import cached_by_text
from formrelay.base.errors import BadContent
from formrelay.destinations import types
from formrelay.destinations.interface import AnyType
from formrelay.destinations.settings import DEFAULT_KIND, Field, Settings
from formrelay.destinations.urls import scheme_of

_MODULES = [import_module(f"{types.__name__}.{module.name}") for module in pkgutil.iter_modules(types.__path__)]
TYPES: dict[str, AnyType] = {module.TYPE.name: module.TYPE for module in _MODULES}
PORTS = {scheme: ports for each in TYPES.values() for scheme, ports in each.ports.items()}
KINDS = tuple(dict.fromkeys([DEFAULT_KIND, *(each.kind for each in TYPES.values())]))

FIELDS: dict[str, dict[AnyType, Field]] = {
    name: {other: other.fields[name] for other in TYPES.values() if name in other.fields}
    for each in TYPES.values()
    for name in each.fields
}
"""Every declared field by its name, as each type that has it declares it."""

_BY_SCHEME_AND_KIND = {(scheme, each.kind): each for each in TYPES.values() for scheme in each.ports}


def any_field(name: str) -> Field:
    """A field as most of the types that have it declare it."""
    declared = list(FIELDS[name].values())
    return max(declared, key=declared.count)


def types_for(url: str) -> list[AnyType]:
    """The types that take a URL's scheme."""
    return [each for each in TYPES.values() if scheme_of(url) in each.ports]


def find(url: str, kind: str = DEFAULT_KIND) -> AnyType:
    if found := _BY_SCHEME_AND_KIND.get((scheme_of(url), kind)):
        return found
    if scheme_of(url) not in PORTS:
        raise BadContent(f"url: it must start with {_beginnings(kind)}.")
    raise BadContent(f"The URL of a {kind} must start with {_beginnings(kind)}.")


def _beginnings(kind: str) -> str:
    schemes = [scheme for scheme, each in _BY_SCHEME_AND_KIND if each == kind]
    schemes.sort(key=lambda scheme: not scheme.startswith("http"))
    return either([f"{scheme}://" if PORTS[scheme] else f"{scheme}:" for scheme in schemes])


def either(words: list[str]) -> str:
    """Alternatives for a message: "a, b or c"."""
    return " or ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def type_of(settings: Settings) -> AnyType:
    return find(settings.url, settings.kind)


def queue_url(url: str) -> str:
    return find(url).queue_url(url)


def describe_status(status: int, url: str) -> str:
    return find(url).describe_status(status)


@cached_by_text
def decode_settings(stored: bytes) -> Settings:
    """Stored JSON, as the settings of its own type."""
    settings: Settings = msgspec.json.decode(
        stored, type=type_of(msgspec.json.decode(stored, type=Settings)).settings_struct
    )
    return settings
