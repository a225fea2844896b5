"""Reads a template without running it: its syntax, and the names and questions that it uses."""

from collections.abc import Iterator
from typing import NamedTuple

from jinja2 import Environment, TemplateSyntaxError, nodes

from formrelay.payloads.templates.template import Template, TemplateFault

ANSWER_NAMES = ("answers", "texts")
_LONGEST = 100_000
_PARSER = Environment(extensions=["jinja2.ext.loopcontrols"])
_OTHER_FILES = (nodes.Extends, nodes.Block, nodes.Include, nodes.Import, nodes.FromImport)
_SAME_ENTRIES = ("first", "last", "list", "reverse", "default", "d", "random", "sort", "selectattr", "rejectattr")
_BY_ATTRIBUTE = ("selectattr", "rejectattr", "groupby")

Path = tuple[str, ...]
_Scope = dict[str, Path | None]  # a template's own variables, each with what it stands for if that is known


class Use(NamedTuple):
    """A name that a template reads. With `for m in answers.members`, `m.age` has the path answers, members, age."""

    path: Path
    line: int


def parse(template: Template) -> nodes.Template:
    if len(template.source) > _LONGEST:
        raise TemplateFault(f"it is longer than {_LONGEST:,} characters.", None, template.place)
    try:
        tree = _PARSER.parse(template.source)
        for node in tree.find_all(nodes.Stmt):
            if isinstance(node, (*_OTHER_FILES, nodes.EvalContextModifier)):
                reason = "a template cannot use include, import, extends, block or autoescape."
                raise TemplateFault(reason, node.lineno, template.place)
            if template.format == "url" and not isinstance(node, nodes.Output):
                raise TemplateFault("it may hold {{ }}, but not {% %}.", None, template.place)
    except TemplateSyntaxError as error:
        raise TemplateFault(f"{(error.message or '').rstrip('.')}.", error.lineno, template.place) from None
    except (RecursionError, ValueError):
        raise TemplateFault("an expression is too long or too deeply nested.", None, template.place) from None
    return tree


def uses(template: Template) -> list[Use]:
    """Every use of a name that the template does not define itself."""
    tree = parse(template)
    own: _Scope = {macro.name: None for macro in tree.find_all(nodes.Macro)}
    try:
        return list(_uses(tree, own))
    except RecursionError:
        raise TemplateFault("an expression is too long or too deeply nested.", None, template.place) from None


def _uses(node: nodes.Node, scope: _Scope) -> Iterator[Use]:
    match node:
        case nodes.For():
            yield from _uses(node.iter, scope)
            inner = scope | _bound(node.target, _path(node.iter, scope)) | {"loop": None}
            yield from _all([*filter(None, [node.test]), *node.body], inner)
            yield from _all(node.else_, scope)
        case nodes.Assign():
            yield from _uses(node.node, scope)
            scope |= _bound(node.target, _path(node.node, scope))
        case nodes.AssignBlock():
            yield from _all([*node.body, *filter(None, [node.filter])], scope)
            scope |= _bound(node.target, None)
        case nodes.With():
            yield from _all(list(node.values), scope)
            inner = dict(scope)
            for target, value in zip(node.targets, node.values, strict=True):
                inner |= _bound(target, _path(value, scope))
            yield from _all(node.body, inner)
        case nodes.Macro() | nodes.CallBlock():
            own = dict.fromkeys(["caller", "varargs", "kwargs", *(each.name for each in node.args)])
            yield from _all(list(node.iter_child_nodes(exclude=("args",))), scope | own)
        case nodes.Call(node=nodes.Getattr() as method):
            if path := _path(node, scope):
                yield Use(path, node.lineno)
            yield from _all([method.node, *node.iter_child_nodes(exclude=("node",))], scope)
        case _:
            if path := _path(node, scope):
                yield Use(path, node.lineno)
            if isinstance(node, nodes.Filter) and node.node and (entries := _path(node.node, scope)):
                named = [each.value for each in node.kwargs if each.key == "attribute"]
                for key in (*named, *node.args[: node.name in _BY_ATTRIBUTE]):
                    if isinstance(key, nodes.Const) and isinstance(key.value, str):
                        yield Use((*entries, key.value.partition(".")[0]), node.lineno)
            yield from _all(list(node.iter_child_nodes()), scope)


def _all(children: list[nodes.Node], scope: _Scope) -> Iterator[Use]:
    for child in children:
        yield from _uses(child, scope)


def _bound(target: nodes.Node, path: Path | None) -> _Scope:
    if isinstance(target, nodes.Name):
        return {target.name: path}
    return {name.name: None for name in target.find_all(nodes.Name)}


def _path(node: nodes.Node | None, scope: _Scope) -> Path | None:
    """What an expression stands for. A repeat and each of its entries have the same path."""
    match node:
        case nodes.Name():
            return scope.get(node.name, (node.name,))
        case (
            nodes.Getattr(node=owner, attr=key)
            | nodes.Getitem(node=owner, arg=nodes.Const(value=str(key)))
            | nodes.Call(node=nodes.Getattr(node=owner, attr="get"), args=[nodes.Const(value=str(key)), *_])
        ):
            path = _path(owner, scope)
            return path and (*path, key)
        case nodes.Getitem():
            path = _path(node.node, scope)
            return path if path and len(path) > 1 else None
        case nodes.Filter() if node.name in _SAME_ENTRIES:
            return _path(node.node, scope)
        case nodes.Or():
            return _path(node.left, scope)
    return None
