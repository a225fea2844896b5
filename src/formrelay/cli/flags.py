"""Settings as flags and FORMRELAY_* variables, made from their dataclasses so that a new field needs no code here."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import typer

from formrelay.limits import Limits

_PORTS = {"min": 0, "max": 65535}
_RANGES: dict[str, Any] = {"port": _PORTS, "http_port": _PORTS, "retention_days": {"min": 0, "max": 36_500}}
_POSITIVE = {"min": 1}
_CHOICES: dict[str, Any] = {"log_format": Literal["text", "json"]}


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Turns the command's first parameter, a dataclass of settings, into one option for each of its fields."""
    first, *others = inspect.signature(command).parameters.values()

    @functools.wraps(command)
    def run(**values: Any) -> None:
        command(_build(first.annotation, values), **values)

    parameters = [other.replace(kind=other.KEYWORD_ONLY) for other in others] + list(_options(first.annotation))
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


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
            kind, default = list[get_args(kind)[0]], list(default) or None  # type: ignore[misc, arg-type]
            description += " Repeatable."
        option = typer.Option(
            "--" + name.replace("_", "-"),
            envvar=f"FORMRELAY_{name.upper()}",
            help=description,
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
