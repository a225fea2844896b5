"""Declaring flags. Those of settings, and their variables, are made from the dataclasses: a new field needs no code."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import typer

from formrelay.base.errors import BadContent, quoted
from formrelay.base.limits import Limits

Command = Callable[..., None]

_PORTS = {"min": 0, "max": 65535}
_RANGES: dict[str, Any] = {"port": _PORTS, "http_port": _PORTS, "retention_days": {"min": 0, "max": 36_500}}
_POSITIVE = {"min": 1}
_METAVARS = {int: "<n>", str: "<text>", Path: "<path>"}
_CHOICES: dict[str, Any] = {"log_format": Literal["text", "json"]}


def with_settings(command: Command) -> Command:
    """Turns the command's first parameter, a dataclass of settings, into one option for each of its fields."""
    group = next(iter(inspect.signature(command).parameters.values())).annotation
    return spliced(command, _options(group), lambda values: _build(group, values))


def with_flags_of(read: Callable[..., Any]) -> Callable[[Command], Command]:
    """Gives a command the options of `read`, and what `read` makes of them as its first parameter."""
    shared = inspect.signature(read).parameters
    return lambda command: spliced(
        command, shared.values(), lambda values: read(**{name: values.pop(name) for name in shared})
    )


def spliced(command: Command, options: Iterable[inspect.Parameter], take: Callable[[dict[str, Any]], Any]) -> Command:
    """Give a command more `options`. `take` removes their values, and makes the command's first argument of them."""

    @functools.wraps(command)
    def run(**values: Any) -> None:
        command(take(values), **values)

    _, *own = inspect.signature(command).parameters.values()
    in_order = sorted([*own, *options], key=lambda parameter: parameter.name == "as_json")
    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in in_order]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def flag(description: str, metavar: str = "TEXT", name: str | None = None, **rules: Any) -> Any:
    """An option that takes a value. Left to itself, Typer would call the value by its Python type."""
    return typer.Option(*([name] if name else []), help=description, metavar=f"<{metavar.lower()}>", **rules)


def switch(name: str, description: str) -> Any:
    return typer.Option(name, help=description, show_default=False)


def argument(metavar: str, description: str) -> Any:
    return typer.Argument(metavar=metavar, help=description)


def listed(values: Iterable[str] | None) -> list[str] | None:
    """The values of an option that can be repeated, or given once with commas."""
    return [item.strip() for value in values for item in value.split(",") if item.strip()] if values else None


def pair(text: str, name: str, shape: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise BadContent(f"{name}: write {quoted(text)} as {shape}.")
    return key.strip(), value


def _fields(group: type) -> Iterator[tuple[str, Any, dataclasses.Field[Any]]]:
    types = get_type_hints(group)
    for field in dataclasses.fields(group):
        if field.init:
            yield ("max_" if group is Limits else "") + field.name, types[field.name], field


def _options(group: type) -> Iterator[inspect.Parameter]:
    for name, kind, field in sorted(_fields(group), key=lambda each: each[1] is Limits):
        if isinstance(kind, type) and dataclasses.is_dataclass(kind):
            yield from _options(kind)
            continue
        description, default = field.metadata.get("help", ""), field.default
        single = next(each for each in get_args(kind) if each is not NoneType) if isinstance(kind, UnionType) else kind
        if get_origin(kind) is tuple:
            single = get_args(kind)[0]
            kind, default = list[single], list(default) or None  # type: ignore[valid-type, arg-type]
            description += " Repeatable."
        option = typer.Option(
            "--" + name.replace("_", "-"),
            envvar=f"FORMRELAY_{name.upper()}",
            help=description,
            metavar=None if name in _CHOICES else _METAVARS.get(single),
            **(_RANGES.get(name, _POSITIVE) if single is int else {}),
        )
        annotation = Annotated[_CHOICES.get(name, kind), option]  # type: ignore[valid-type]
        yield inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _build(group: type, values: dict[str, Any]) -> Any:
    """Takes the group's values out of `values`."""
    fields = {}
    for name, kind, field in _fields(group):
        if isinstance(kind, type) and dataclasses.is_dataclass(kind):
            fields[field.name] = _build(kind, values)
        elif kind == tuple[str, ...]:
            fields[field.name] = tuple(re.findall(r"[^\s,]+", ",".join(values.pop(name) or ())))
        elif get_origin(kind) is tuple:
            fields[field.name] = tuple(values.pop(name) or ())
        else:
            value = values.pop(name)
            # No shell expands the tilde in --data-dir=~/data, or in a file of variables.
            fields[field.name] = value.expanduser() if isinstance(value, Path) else value
    return group(**fields)
