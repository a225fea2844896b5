"""Converts between a destination and the controls of its page. Each control is named after its declared field."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from formrelay.app.destinations.configuration import ShownDestination
from formrelay.base.errors import BadContent, quoted
from formrelay.destinations import registry
from formrelay.destinations.documents import AUTH_FIELDS, split_numbers
from formrelay.destinations.interface import HIDDEN, AnyType
from formrelay.destinations.objects import all_flattened, nested
from formrelay.destinations.settings import DEFAULT_KIND, SECTIONS, Field
from formrelay.forms.model import Form
from formrelay.web.console.posted import Fields

URL_UNTIL_TYPED = "https://example.org/hook"

_NO_NUMBERS = "none"
# A password that is not a port may hold any character, since a wrongly written URL is refused and shown again too.
_ACCOUNT_IN_URL = re.compile(r"(\w+://)([^/?#:\[]*):([^/?#]*|(?![0-9]*[/?#]).*)@(.*)", re.DOTALL)
# A database's URL has an @ nowhere else, and libpq also takes the password as a parameter.
_ACCOUNT_IN_DATABASE_URL = re.compile(r"(postgres(?:ql)?://)([^/?#:\[]*):(.*)@(.*)", re.DOTALL | re.IGNORECASE)
_PASSWORD_PARAMETER = re.compile(r"(?<=[?&]password=)[^&]*", re.IGNORECASE)


def as_fields(destination: ShownDestination | None, form: Form) -> Fields:
    """What the controls hold before anything is typed."""
    if destination is None:
        return Fields([])
    pairs = [("url", destination.settings.url), ("kind", destination.settings.kind), ("when", destination.when)]
    pairs += [
        ("type", destination.type.name),
        ("auth", destination.auth_method.name if destination.auth_method else ""),
    ]
    values = all_flattened(destination.fields)
    for name, field in destination.type.fields.items():
        pairs += _as_pairs(field, values.get(name), form)
    return Fields(pairs)


def _as_pairs(field: Field, value: Any, form: Form) -> Iterator[tuple[str, str]]:
    if value is None or value is False:
        return
    match field.shape:
        case "choices":
            yield from ((field.name, str(choice)) for choice in value)
        case "questions":  # by number, since a browser may change the characters of a key
            yield from ((field.name, str(form.by_key[key].id)) for key in value if key in form.by_key)
        case "numbers":
            yield field.name, ", ".join(str(number).removesuffix(".0") for number in value) or _NO_NUMBERS
        case "number":
            yield field.name, str(value).removesuffix(".0")
        case "headers":
            for name in value:
                yield from ((f"{field.setting.flag}_name", name), (f"{field.setting.flag}_value", ""))
        case _:
            yield field.name, str(value)


def chosen_type(typed: Fields) -> AnyType:
    """The type for the URL and kind as they are typed. Until the URL has a known scheme, it is the type last shown."""
    candidates = registry.types_for(typed.text("url"))
    if not candidates:
        shown = registry.TYPES.get(typed.text("type"))
        candidates = registry.types_for(f"{next(iter(shown.ports))}:" if shown else URL_UNTIL_TYPED)
    return next((each for each in candidates if each.kind == (typed.text("kind") or DEFAULT_KIND)), candidates[0])


def for_chosen_type(typed: Fields, form: Form) -> Fields:
    """The posted fields, with the defaults of those settings that the page did not have when it was posted.

    A setting that was left at another type's default gets this type's default too.
    """
    chosen, shown = chosen_type(typed), registry.TYPES.get(typed.text("type"))

    def is_unset(field: Field) -> bool:
        if before := shown and shown.fields.get(field.name):
            return before.default != field.default and is_default(before, typed, form)
        return not typed.all(field.name)

    unset = {name: field for name, field in chosen.fields.items() if is_unset(field)}
    kept = (pair for pair in typed.pairs if pair[0] not in unset)
    return Fields([*kept, *(pair for field in unset.values() for pair in _as_pairs(field, field.default, form))])


def sections(own: AnyType) -> dict[str, list[Field]]:
    """A type's fields by section, in the page's order. The first section has no name and is not folded."""
    grouped: dict[str, list[Field]] = {name: [] for name in ("", *SECTIONS)}
    for field in own.fields.values():
        grouped.setdefault(field.setting.section, []).append(field)
    return {name: fields for name, fields in grouped.items() if fields}


def is_default(field: Field, typed: Fields, form: Form) -> bool:
    if field.shape == "headers":
        return not typed_headers(field, typed)
    texts = [text for text in typed.all(field.name) if text]
    return (
        bool(texts) == bool(field.default)
        if field.shape == "switch"
        else texts in ([], [text for _, text in _as_pairs(field, field.default, form)])
    )


def typed_condition(typed: Fields) -> str:
    return typed.text("when").replace("\r\n", "\n")


def typed_headers(field: Field, typed: Fields) -> list[tuple[str, str]]:
    rows = zip(typed.all(f"{field.setting.flag}_name"), typed.all(f"{field.setting.flag}_value"), strict=False)
    return [(name.strip(), value.strip()) for name, value in rows if name.strip()]


def as_document(typed: Fields, form: Form, stored: ShownDestination | None) -> dict[str, Any]:
    """The page's fields as the API takes them. A secret that is left blank is null, which keeps the stored one.

    What the page does not show is reset, so that no setting of an earlier type can block saving.
    """
    chosen, old = chosen_type(typed), all_flattened(stored.fields) if stored else {}
    document: dict[str, Any] = {name: None for name in old if name in registry.FIELDS and name not in AUTH_FIELDS}
    for name, field in chosen.fields.items():
        if name not in chosen.auth_fields:
            document[name] = _value(field, typed, form, old.get(name))
            if field.setting.of_host and not field.hidden and document[name] == old.get(name):
                del document[name]  # it was not typed again, so it does not go with the destination to another host
    auth = _auth(chosen, typed, old)
    return nested(document) | {
        "url": typed.text("url"),
        "kind": chosen.kind,
        "when": typed_condition(typed),
        "auth": auth,
    }


def as_draft(typed: Fields, form: Form) -> dict[str, Any]:
    """The document for a preview, with a placeholder for each secret: the page's script does not send those."""
    chosen = chosen_type(typed)
    hidden = [field for field in chosen.fields.values() if field.hidden]
    names = [f"{field.setting.flag}_value" if field.shape == "headers" else field.name for field in hidden]
    pairs = [(name, value) for name, value in typed.pairs if name not in names]
    pairs += [(name, HIDDEN) for name in names for _ in typed.all(name.removesuffix("_value") + "_name") or [""]]
    if not typed.text("username") and not _signs_in_by_url(typed):  # there is a preview before the account is typed
        pairs.insert(0, ("username", "name"))
    return as_document(Fields(pairs), form, None) | {"url": typed.text("url") or URL_UNTIL_TYPED}


def _value(field: Field, typed: Fields, form: Form, stored: Any) -> Any:
    text = typed.text(field.name)
    match field.shape:
        case "switch":
            return bool(text)
        case "lines":
            return typed.exact(field.name) if text else None
        case "choices":
            return typed.all(field.name)
        case "questions":
            return _questions(typed.all(field.name), form) or None
        case "numbers":
            return [] if text.lower() == _NO_NUMBERS else split_numbers(text, field.name) or None
        case "headers":
            return _headers(typed_headers(field, typed), stored or {})
    return text or None


def _questions(numbers: list[str], form: Form) -> list[str]:
    keys = {str(question.id): question.key for question in form.reading_order}
    if not keys.keys() >= set(numbers):
        raise BadContent("A selected question is in no version of the form. Check the questions and save again.")
    return [keys[number] for number in numbers]


def _signs_in_by_url(typed: Fields) -> bool:
    """Whether the account is in the URL and not in its boxes, as in a connection string that a database host gives."""
    return not typed.text("username") and re.match(r"\w+://[^/?]*@", typed.text("url")) is not None


def with_account_in_boxes(typed: Fields) -> Fields:
    """The fields to show again. An account that was pasted with the URL moves to its boxes, which hide the password."""
    url = typed.text("url")
    if url.lower().startswith("postgres"):
        url = _PASSWORD_PARAMETER.sub("", url)
    moved = {"url": url}
    if found := _ACCOUNT_IN_DATABASE_URL.fullmatch(url) or _ACCOUNT_IN_URL.fullmatch(url):
        scheme, username, password, rest = found.groups()
        moved["url"] = scheme + rest
        method = next((each for each in chosen_type(typed).auth_methods if "password" in each.fields), None)
        if method and not typed.text("username") and typed.text("auth") in ("", method.name):
            moved |= {"auth": method.name, "username": unquote(username), "password": unquote(password)}
    return Fields([*moved.items(), *(pair for pair in typed.pairs if pair[0] not in moved)])


def _auth(chosen: AnyType, typed: Fields, stored: dict[str, Any]) -> dict[str, str | None] | None:
    method = next((each for each in chosen.auth_methods if each.name == typed.text("auth")), None)
    if method is None or ("username" in method.fields and _signs_in_by_url(typed)):
        return None
    auth: dict[str, str | None] = {}
    for name in method.fields:
        if not chosen.fields[name].hidden:
            auth[name] = typed.text(name) or (None if name in method.optional else "")
        else:
            text = typed.text(name) if chosen.fields[name].shape == "lines" else typed.exact(name)
            auth[name] = text or (None if name in stored else "")
    if all(auth[name] == "" for name in method.required):
        raise BadContent(f"Type {method.label[0].lower()}{method.label[1:]}, or choose another way to sign in.")
    return nested(auth, with_nulls=True)


def _headers(rows: list[tuple[str, str]], stored: dict[str, None]) -> dict[str, str | None]:
    headers: dict[str, str | None] = {}
    for name, value in rows:
        if name in headers:
            raise BadContent(f"The header {quoted(name)} is there twice.")
        if not value and name not in stored:
            raise BadContent(f"The header {quoted(name)} needs a value.")
        headers[name] = value or None
    return headers
