"""A destination as the API's JSON: reading what an owner sends, and showing what is stored without its secrets."""

import re
from typing import Any

import msgspec

from formrelay.base.errors import BadContent, quoted
from formrelay.base.exact_json import expect_bool, expect_list, expect_object, expect_one_of, expect_text, optional_text
from formrelay.destinations import registry
from formrelay.destinations.interface import AnyType
from formrelay.destinations.objects import flattened, nested, outer_name
from formrelay.destinations.registry import either
from formrelay.destinations.settings import DEFAULT_KIND, AuthMethod, Field, Secrets, Settings
from formrelay.forms.values import as_decimal

AUTH_FIELDS = tuple(
    name for name in registry.FIELDS if any(name in each.auth_fields for each in registry.TYPES.values())
)
FIELDS = (
    "url",
    "kind",
    "when",
    "auth",
    *dict.fromkeys(outer_name(name) for name in registry.FIELDS if name not in AUTH_FIELDS),
)

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def read_destination(document: dict[str, Any], settings: Settings | None, secrets: Secrets) -> tuple[Settings, Secrets]:
    """Apply the fields in `document` to a destination, or to the defaults. Null gives a field its default again.

    `when` is left to the caller, which has the form.
    """
    expect_object(document, "The destination", FIELDS)
    given = flattened(document)
    kind = given.get("kind", settings and settings.kind)
    kind = DEFAULT_KIND if kind is None else expect_one_of(kind, "kind", registry.KINDS)
    url = optional_text(given.get("url", settings and settings.url), "url")
    if url is None:
        raise BadContent('The destination needs a "url".')
    chosen = registry.find(url.strip(), kind)
    typed = chosen.read_url(url.strip())
    if typed.username is not None:
        if given.get("auth"):
            raise BadContent('There are credentials both in the URL and in "auth". Give them once.')
        given["auth"] = {"username": typed.username, "password": typed.password}

    values = _stored_values(settings, secrets) if settings else {}
    if settings and (before := registry.type_of(settings)).host(settings.url) != chosen.host(typed.url):
        of_host = (name for name, field in before.fields.items() if field.setting.of_host and not field.hidden)
        values = {name: values[name] for name in values.keys() - of_host}
    if "auth" in given:
        values = {name: value for name, value in values.items() if name not in AUTH_FIELDS} | _auth(
            chosen, given["auth"], values
        )
    for name in filter(registry.FIELDS.__contains__, given):
        stored, field = values.pop(name, None), chosen.fields.get(name) or registry.any_field(name)
        if given[name] is None and field.hidden and field.shape != "headers" and name in chosen.fields:
            given[name] = stored  # the API shows it as null, so null keeps it
        if given[name] is not None and (value := _read(field, given[name], stored)) != field.default:
            values[name] = value

    unused = {name: values.pop(name) for name in list(values) if name not in chosen.fields}
    for name in unused:
        if name not in chosen.also_accepts or registry.any_field(name).encrypted:
            raise _not_for(chosen, name)
    for field in chosen.fields.values():
        if field.required and field.name not in values:
            raise BadContent(f"The destination needs {quoted(field.name)}. {field.setting.help}")
    common = {name: getattr(secrets, name) for name in Secrets.__struct_fields__}
    new_settings = msgspec.convert(values | {"url": typed.url, "kind": kind, "unused": unused}, chosen.settings_struct)
    new_secrets = msgspec.convert(values | common, chosen.secrets_struct)
    chosen.check(new_settings, new_secrets)
    if settings:
        _refuse_moved_secrets(
            (settings, secrets), (new_settings, new_secrets), given | flattened(given.get("auth") or {})
        )
    return new_settings, new_secrets


def show_destination(settings: Settings, secrets: Secrets) -> dict[str, Any]:
    """The fields of a destination, with null in place of each secret. Sent back as a change, they change nothing."""
    own = registry.type_of(settings)
    shown = {"url": settings.url, "type": own.name, "kind": settings.kind}
    for name, field in own.fields.items():
        if name not in own.auth_fields:
            shown[name] = _masked(field, getattr(secrets if field.encrypted else settings, name))
    method = auth_method_of(own, secrets)
    auth = method and nested(
        {name: _masked(own.fields[name], getattr(secrets, name)) for name in method.fields}, with_nulls=True
    )
    defaults = {name: registry.any_field(name).default for name in own.also_accepts}
    return nested(shown) | {"auth": auth} | defaults | settings.unused


def auth_method_of(own: AnyType, secrets: Secrets) -> AuthMethod | None:
    in_use = (each for each in own.auth_methods if all(getattr(secrets, name) is not None for name in each.required))
    return next(in_use, None)


def _masked(field: Field, value: Any) -> Any:
    if not field.hidden:
        return value
    return dict.fromkeys(value) if field.shape == "headers" else None


def _stored_values(settings: Settings, secrets: Secrets) -> dict[str, Any]:
    """The values that are not defaults, so that a destination which changes its type gets that type's defaults."""
    fields = registry.type_of(settings).fields
    values = {name: getattr(secrets if field.encrypted else settings, name) for name, field in fields.items()}
    return settings.unused | {name: value for name, value in values.items() if value != fields[name].default}


def _refuse_moved_secrets(old: tuple[Settings, Secrets], new: tuple[Settings, Secrets], given: dict[str, Any]) -> None:
    """Whoever may change a destination could otherwise read a stored secret, by having it sent to their own server."""
    before, own = registry.type_of(old[0]), registry.type_of(new[0])
    for name, field in own.fields.items():
        if not (field.hidden and getattr(new[1], name)):
            continue
        typed = given.get(name)
        is_kept = None in typed.values() if isinstance(typed, dict) else typed is None
        if is_kept and before.receivers_of(name, *old) != own.receivers_of(name, *new):
            place = f"auth.{field.place}" if name in own.auth_fields else field.place
            raise BadContent(f"{place}: the stored one is never sent to another host. Give it again.")


def _not_for(chosen: AnyType, name: str) -> BadContent:
    owners = either([each.title for each in registry.FIELDS[name]])
    return BadContent(
        f"The type {chosen.title} has no setting {quoted(outer_name(name))}, which is for {owners}. Remove it."
    )


def _auth(chosen: AnyType, value: Any, stored: dict[str, Any]) -> dict[str, str]:
    """The fields of one way to sign in. The API shows a stored secret as null, so null here keeps it."""
    members = expect_object(value or {}, "auth", dict.fromkeys(map(outer_name, AUTH_FIELDS)))
    given = flattened(members, "auth.")
    if not given:
        return {}
    for name in given.keys() - chosen.auth_fields:
        raise _not_for(chosen, name)
    for method in chosen.auth_methods:
        kept = {name: stored.get(name) for name in method.fields if chosen.fields[name].hidden}
        unset = (None, "") if len(method.fields) == 1 else (None,)  # a password may be empty, but a token may not
        values = kept | {name: text for name, text in given.items() if text not in unset}
        if given.keys() <= set(method.fields) and all(values.get(name) is not None for name in method.required):
            return {
                each.name: _text(each, values[each.name], f"auth.{each.place}")
                for each in map(chosen.fields.__getitem__, method.fields)
                if values.get(each.name) is not None
            }
    ways = [_outline(nested(dict.fromkeys(method.required, "…"))) for method in chosen.auth_methods]
    raise BadContent(f"auth: give {'either ' * (len(ways) > 1)}{either(ways)}.")


def _outline(members: dict[str, Any]) -> str:
    texts = (f'"{name}": {_outline(value) if isinstance(value, dict) else value}' for name, value in members.items())
    return "{" + ", ".join(texts) + "}"


def _read(field: Field, value: Any, stored: Any) -> Any:
    place = field.place
    match field.shape:
        case "switch":
            return expect_bool(value, place)
        case "text":
            return _line(value, place)
        case "lines":
            return _text(field, value, place) or None
        case "number":
            return _number(field, value)
        case "choice":
            return field.choices[expect_one_of(value, place, field.choices)]
        case "numbers":
            return tuple(_number(field, item) for item in expect_list(value, place))
        case "choices":
            if not (texts := {expect_one_of(item, place, field.choices) for item in expect_list(value, place)}):
                raise BadContent(f"{place}: name at least one of {either(list(field.choices))}.")
            return tuple(choice for text, choice in field.choices.items() if text in texts)
        case "questions":
            if not (keys := tuple(dict.fromkeys(expect_text(key, place) for key in expect_list(value, place)))):
                raise BadContent(f"{place}: name at least one question, or use null to send them all.")
            return keys
        case "headers":
            return _headers(place, value or {}, stored or {})


def split_numbers(text: str, place: str) -> list[str]:
    """The numbers in a typed list, such as "10, 60, 1,800". A comma parts two numbers, or the thousands of one."""
    parts = [part for part in re.split(r",?\s+|;\s*", text.strip(" ,;")) if part]
    has_only_commas = not re.search(r";|[^,\s]\s", text.strip(" ,;"))
    if has_only_commas and not any(map(_THOUSANDS.fullmatch, parts)):
        parts = [number for part in parts for number in part.split(",")]
    elif any("," in part and (len(parts) == 1 or not _THOUSANDS.fullmatch(part)) for part in parts):
        raise BadContent(
            f"{place}: in {quoted(text)} a comma can be read in two ways. "
            "Put a space after each comma between numbers, and write a number like 1800 or 0.5."
        )
    return [part.replace(",", "") for part in parts]


def _number(field: Field, value: Any) -> float:
    least, most = field.setting.least, field.setting.most
    amount = as_decimal(expect_text(value, field.name))
    if amount is None or not least <= float(amount) <= most:
        raise BadContent(f"{field.name}: expected a number from {least:g} to {most:,}, but got {quoted(value)}.")
    if field.annotation is int and amount != int(amount):
        raise BadContent(f"{field.name}: expected a whole number, but got {quoted(value)}.")
    return int(amount) if field.annotation is int else float(amount)


def _text(field: Field, value: Any, place: str) -> str:
    if field.shape != "lines":
        return _line(value, place)
    text = expect_text(value, place).removeprefix("\ufeff").replace("\r\n", "\n")
    if _CONTROL.search(text.replace("\n", "")):
        raise BadContent(f"{place}: it holds a control character. Save it as plain text in UTF-8.")
    return text if text.strip() else ""


def _line(value: Any, place: str) -> str:
    text = expect_text(value, place)
    if _CONTROL.search(text):
        raise BadContent(f"{place}: it holds a line break or another control character.")
    return text


def _headers(place: str, value: Any, stored: dict[str, str]) -> dict[str, str]:
    headers: dict[str, str] = {}
    for name, text in expect_object(value, place).items():
        if not _HEADER_NAME.fullmatch(name):
            raise BadContent(f"{place}: {quoted(name)} is not a header name. Use letters, digits and hyphens.")
        if name.lower() in map(str.lower, headers):
            raise BadContent(f"{place}: {quoted(name)} is there twice.")
        headers[name] = _line(stored.get(name) if text is None else text, f"{place}.{name}").strip()
    return headers
