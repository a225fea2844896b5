"""A destination's fields as flags, made from what the types declare.

Values are passed on as text. The server checks them, so that the command line and the API give the same messages.
"""

import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from formrelay.base.errors import BadContent
from formrelay.cli.client import given
from formrelay.cli.flags import flag, listed, spliced, switch
from formrelay.destinations import registry
from formrelay.destinations.documents import AUTH_FIELDS, split_numbers
from formrelay.destinations.objects import OBJECTS, nested
from formrelay.destinations.settings import Field

When = Annotated[str | None, flag("Only submissions that match, such as 'status.unsafe'.", "condition")]

_KIND_HELP = "Chooses between the types that share a URL's scheme. Default: sender."
_LISTS = ("choices", "numbers", "questions")


def _option(name: str, *, with_types: bool = False) -> Any:
    """The flag of one declared field. With `with_types`, its help says which types have it."""
    declared = registry.FIELDS[name]
    field = registry.any_field(name)
    spelled = "--" + (field.setting.flag or name).replace("_", "-")
    choices = dict.fromkeys(text for each in declared.values() for text in each.choices)
    sentences = [field.setting.help]
    if field.shape == "choices":
        sentences.append(f"Some of {', '.join(choices)}.")
    elif field.shape == "headers":
        sentences.append("Repeatable. With no value, it is removed.")
    elif field.shape == "lines":
        spelled += "-file"
        sentences.append("It is read from this file, or with - from standard input.")
    elif field.hidden:
        sentences.append("With -, it is read from standard input.")
    if field.default:
        sentences.append(f"Default: {'yes' if field.default is True else _as_typed(field.default)}.")
    for own, other in declared.items():
        if other.setting.help != field.setting.help:
            sentences.append(f"{own.title}: {other.setting.help}")
        if other.default and other.default != field.default:
            sentences.append(f"{own.title}'s default: {_as_typed(other.default)}.")
    if with_types and len(declared) < len(registry.TYPES):
        sentences.append(f"For: {', '.join(each.title for each in declared)}.")
    if field.shape == "switch":
        return switch(f"{spelled}/--no-{spelled[2:]}", " ".join(sentences))
    unit = {"choice": "|".join(choices), "headers": "name: value", "text": "text", "lines": "path"}.get(
        field.shape, "n"
    )
    return flag(" ".join(sentences), (field.setting.unit or unit) + ",..." * (field.shape in _LISTS), spelled)


def _as_typed(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


Format = Annotated[str | None, flag("The payload's format. Default: json.", "json|xml")]
Data = Annotated[str | None, _option("data")]
Version = Annotated[str | None, _option("version")]
Only = Annotated[list[str] | None, _option("only")]
RbrLink = Annotated[bool | None, _option("rbr_link")]


def with_destination_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each field. Its first parameter gets those that were given, as the API takes them."""
    annotations: dict[str, Any] = {
        "when": When,
        "kind": Annotated[str | None, flag(_KIND_HELP, "|".join(registry.KINDS))],
    }
    for name in registry.FIELDS:
        shape = registry.any_field(name).shape
        value = bool if shape == "switch" else list[str] if shape in (*_LISTS, "headers") else str
        annotations[name] = Annotated[value | None, _option(name, with_types=True)]
    options = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in annotations.items()
    ]
    return spliced(command, options, lambda values: _document(given({name: values.pop(name) for name in annotations})))


def _document(typed: dict[str, Any]) -> dict[str, Any]:
    values = {
        name: _value(registry.any_field(name), text) if name in registry.FIELDS else text
        for name, text in typed.items()
    }
    auth = {name: values.pop(name) for name in AUTH_FIELDS if name in values}
    return given(nested(values) | {"auth": nested(auth) or None})


def _value(field: Field, typed: Any) -> Any:
    if field.shape == "numbers":  # with no space, a comma always parts two numbers
        return [
            part
            for text in typed
            for part in (split_numbers(text, field.name) if " " in text else listed([text]) or ())
        ]
    if field.shape in _LISTS:
        return listed(typed)
    if field.shape == "headers":
        return dict(map(_header, typed)) or None
    if field.shape == "lines":
        return _file_text(field, typed)
    if field.hidden and typed == "-":
        return str(typer.prompt(field.setting.label, hide_input=True, err=True) if sys.stdin.isatty() else input())
    return typed


def _file_text(field: Field, path: str) -> str:
    """The content of a file. No message repeats `path`, since a secret may have been typed in its place."""
    try:
        return (sys.stdin.buffer.read() if path == "-" else Path(path).expanduser().read_bytes()).decode("utf-8-sig")
    except OSError as error:
        raise BadContent(f"{field.name}: its file cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise BadContent(f"{field.name}: its file is not text in UTF-8. Save it as UTF-8.") from None


def _header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not colon:
        # The text is not repeated, because it may be a secret.
        raise BadContent("--header: put a colon between name and value, as in --header 'X-Api-Key: 123'.")
    return name.strip(), value.strip()


def on_top_of(stored: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
    """Complete the flags from what is stored: the API replaces each object whole, but a flag changes one."""
    merged = dict(fields)
    for name, value in fields.items():
        if name == "auth":
            if value.keys() <= (old := stored.get("auth") or {}).keys():
                merged[name] = old | on_top_of(old, value)
        elif name in OBJECTS:
            merged[name] = (stored.get(name) or {}) | value
        elif isinstance(value, dict):
            named = set(map(str.lower, value))
            kept = {header: None for header in stored.get(name, ()) if header.lower() not in named}
            merged[name] = kept | {header: text for header, text in value.items() if text}
    return merged
