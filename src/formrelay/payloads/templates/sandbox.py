"""Runs a template, and keeps its own text apart from the values that it prints. Only a worker may call this.

A template reaches the keys of its data and the few attributes that are listed here, and nothing else of Python.
"""

import traceback
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, Self

import jinja2
from jinja2 import nodes
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import SandboxedEnvironment
from jinja2.utils import Cycler, Namespace
from jinja2.visitor import NodeTransformer

from formrelay.payloads.templates import filters
from formrelay.payloads.templates.syntax import ANSWER_NAMES, parse
from formrelay.payloads.templates.template import MOST_BYTES, OverBudget, Template, TemplateFault
from formrelay.payloads.templates.values import Unanswered, as_text

_MOST_STEPS = 200_000  # turns of loops, and calls
_TOO_LARGE = f"it makes more than the limit of {MOST_BYTES // 2**20} MiB of text."
_TOO_MUCH_WORK = f"it takes more than the limit of {_MOST_STEPS:,} steps."
_LOOP = "index index0 revindex revindex0 first last length depth depth0 previtem nextitem cycle changed"
_TEXT = (
    "capitalize count endswith find isalnum isalpha isdigit join lower lstrip partition removeprefix removesuffix "
    "replace rpartition rsplit rstrip split splitlines startswith strip title upper zfill"
)
_ATTRIBUTES: dict[type, list[str]] = {
    LoopContext: _LOOP.split(),
    Cycler: ["next", "current", "reset"],
    tuple: ["grouper", "list"],
}
_METHODS: dict[type, list[str]] = {
    str: _TEXT.split(),
    dict: ["items", "keys", "values"],
    list: ["append", "count", "index"],
    LoopContext: ["cycle", "changed"],
    Cycler: ["next", "reset"],
}


class Part(NamedTuple):
    value: Any
    is_value: bool
    line: int


class _Printed(str):
    """Output on its way through Jinja. It reads as plain text, and still knows the parts that it is made of."""

    parts: list[Part]

    @classmethod
    def of(cls, text: str, parts: list[Part]) -> Self:
        printed = cls(text)
        printed.parts = parts
        return printed

    def __str__(self) -> Self:
        return self


def _parts(output: Any, line: int = 0) -> list[Part]:
    """Whatever is not known to be the template's own text counts as a value."""
    return output.parts if isinstance(output, _Printed) else [Part(output, True, line)]


def _value(value: Any, line: int) -> _Printed:
    if isinstance(value, Iterator):
        value = list(value)
    return _Printed.of(as_text(value), _parts(value, line))


def _concat(outputs: Iterable[str]) -> _Printed:
    """The output of a macro. Printed as it is, it counts as the text and values that were written in the macro."""
    outputs = list(outputs)
    return _Printed.of("".join(outputs), [part for output in outputs for part in _parts(output)])


class _Level(dict[str, Any]):
    """The answers of a form or a repeat's entry, where a renamed question is found by its name in the template."""


class _Sandbox(SandboxedEnvironment):
    intercepted_binops = frozenset(("*", "**"))
    concat = staticmethod(_concat)

    def __init__(self) -> None:
        super().__init__(undefined=Unanswered, optimized=False)
        self.steps = 0
        self.keys: Mapping[str, str | None] = {}
        self.globals = {name: self.globals[name] for name in ("dict", "namespace", "cycler", "joiner")}
        self.globals["range"] = self._range
        self.filters = {name: each for name, each in self.filters.items() if name not in filters.REMOVED}
        self.filters |= filters.FILTERS
        self.tests["none"] = lambda value: value is None or isinstance(value, Unanswered)
        # These are added by `_Marker`. Taking the context stops Jinja from running them while it compiles.
        self.filters |= {
            "own text": jinja2.pass_context(lambda _, text, line: _Printed.of(text, [Part(text, False, line)])),
            "a value": jinja2.pass_context(lambda _, value, line: _value(value, line)),
            "as text": jinja2.pass_context(lambda _, value: str.__str__(as_text(value))),
            "counted turns": jinja2.pass_context(lambda _, items: self._counted(items)),
            "a method": jinja2.pass_context(lambda _, owner, name: self._method(owner, name)),
        }

    def getitem(self, obj: Any, argument: Any) -> Any:
        found = None
        if isinstance(obj, dict):
            found = obj.get(self.keys.get(argument, argument) if isinstance(obj, _Level) else argument)
        elif isinstance(argument, int) and isinstance(obj, (str, list, tuple, range)):
            found = obj[argument] if -len(obj) <= argument < len(obj) else None
        elif isinstance(argument, str) and (
            _is_listed(obj, argument, _ATTRIBUTES) or (isinstance(obj, Namespace) and not argument.startswith("_"))
        ):
            found = getattr(obj, argument, None)
        return Unanswered() if found is None else found

    def getattr(self, obj: Any, attribute: str) -> Any:
        return self.getitem(obj, attribute)

    def _method(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Unanswered):
            return owner
        if isinstance(owner, dict) and name == "get":
            return lambda key, default=None: _or_default(self.getitem(owner, key), default)
        if not _is_listed(owner, name, _METHODS):
            raise TemplateFault(f"this value has no method {name}().")
        return getattr(owner, name)

    def call(self, context: Context, obj: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._step()
        return obj if isinstance(obj, Unanswered) else super().call(context, obj, *args, **kwargs)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "**" and isinstance(right, int) and abs(right) > 1000:
            raise OverBudget("it raises a number to a power above 1,000.")
        for repeated, times in ((left, right), (right, left)):
            if (
                isinstance(repeated, (str, list, tuple))
                and isinstance(times, int)
                and len(repeated) * times > MOST_BYTES
            ):
                raise OverBudget(_TOO_LARGE)
        return super().call_binop(context, operator, left, right)

    def _range(self, *bounds: int) -> range:
        numbers = range(0) if any(isinstance(each, Unanswered) for each in bounds) else range(*bounds)
        if numbers[_MOST_STEPS:]:
            raise OverBudget(_TOO_MUCH_WORK)
        return numbers

    def _counted(self, items: Any) -> Iterator[Any]:
        for item in () if items is None else items:
            self._step()
            yield item

    def _step(self) -> None:
        self.steps += 1
        if self.steps > _MOST_STEPS:
            raise OverBudget(_TOO_MUCH_WORK)


def _is_listed(owner: Any, name: str, listed: dict[type, list[str]]) -> bool:
    return any(isinstance(owner, kind) and name in names for kind, names in listed.items())


def _or_default(value: Any, default: Any) -> Any:
    return default if isinstance(value, Unanswered) and default is not None else value


class _Marker(NodeTransformer):
    """Adds the sandbox's own filters to all that a template prints, to its loops, and to its calls of methods."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        match node := super().generic_visit(node):
            case nodes.Output():
                node.nodes = [
                    _filtered(nodes.Const(each.data, lineno=each.lineno), "own text", each.lineno)
                    if isinstance(each, nodes.TemplateData)
                    else _filtered(each, "a value", each.lineno)
                    for each in node.nodes
                ]
            case nodes.For():
                node.iter = _filtered(node.iter, "counted turns")
            case nodes.AssignBlock():
                node.filter = nodes.Filter(node.filter, "as text", [], [], None, None, lineno=node.lineno)
            case nodes.Concat():
                node.nodes = [_filtered(each, "as text") for each in node.nodes]
            case nodes.Call(node=nodes.Getattr() as method):
                node.node = _filtered(method.node, "a method", method.attr)
        return node


def _filtered(node: nodes.Node, name: str, *arguments: Any) -> nodes.Filter:
    return nodes.Filter(node, name, list(map(nodes.Const, arguments)), [], None, None, lineno=node.lineno)


_SANDBOX = _Sandbox()


@lru_cache(64)
def _compiled(template: Template) -> jinja2.Template:
    tree = _Marker().visit(parse(template)).set_environment(_SANDBOX)
    for kind, known in ((nodes.Filter, _SANDBOX.filters), (nodes.Test, _SANDBOX.tests)):
        for node in tree.find_all(kind):
            if node.name not in known:
                raise TemplateFault(f'there is no {kind.__name__.lower()} "{node.name}".', node.lineno)
    return _SANDBOX.from_string(tree)


def run(template: Template, values: dict[str, Any], keys: Mapping[str, str | None], repeats: list[str]) -> list[Part]:
    """Fill a template. `keys` gives the key of each question that it names by another name."""
    _SANDBOX.steps, _SANDBOX.keys = 0, keys
    levels = {name: _level(values[name], frozenset(repeats)) for name in ANSWER_NAMES}
    parts, size = [], 0
    try:
        for output in _compiled(template).generate(values | levels):
            if (size := size + len(as_text(output))) > MOST_BYTES:
                raise OverBudget(_TOO_LARGE)
            parts += _parts(output)
    except TemplateFault as fault:
        raise type(fault)(fault.reason, fault.line or _line_of(fault)) from None
    except jinja2.TemplateSyntaxError as error:
        raise TemplateFault(f"{(error.message or '').rstrip('.')}.", error.lineno) from None
    except RecursionError as error:
        raise OverBudget("it calls itself too often, or is nested too deeply.", _line_of(error)) from None
    except MemoryError:
        raise
    except Exception as error:
        raise TemplateFault(_reason(error), _line_of(error)) from None
    return parts


def _level(answers: dict[str, Any], repeats: frozenset[str]) -> _Level:
    return _Level(
        (key, [_level(entry, repeats) for entry in value] if key in repeats and isinstance(value, list) else value)
        for key, value in answers.items()
    )


def _line_of(error: Exception) -> int | None:
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == "<template>"]
    return lines[-1] if lines else None


def _reason(error: Exception) -> str:
    """Why a template failed. Python's own message is not used, since it may quote an answer."""
    if isinstance(error, ZeroDivisionError):
        return "it divides by zero."
    return (
        f"a value does not fit what is done with it ({type(error).__name__}). "
        "Join texts with ~, and turn text into a number with | int or | float."
    )
