"""Parses the formulas of an XForm as JavaRosa does, the engine of ODK Collect. It takes only a part of XPath 1.0."""

from functools import cache
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from formrelay.base.errors import BadContent, quoted, suggestion

if TYPE_CHECKING:
    from lark import Lark

_NAME = r"[^\W\d][\w.\-\u0300-\u1fff]*"
# No formula is run here, so the operators need no precedence.
_GRAMMAR = rf"""
    formula: _operand (_OPERATOR _operand)*
    _operand: "-"* (_NUMBER | TEXT | "(" formula ")" | call | path)
    call: FUNCTION "(" (formula ("," formula)*)? ")"
    path: (ROOT | call "/")? _step ("/" _step)*
    _step: STEP ("[" predicate "]")*
    predicate: formula

    _OPERATOR: /!=|<=|>=|[=<>+*|-]|and|or|div|mod/
    _NUMBER.3: /[0-9]+(\.[0-9]*)?|\.[0-9]+/
    TEXT: /"[^"]*"|'[^']*'/
    FUNCTION.2: /{_NAME}(:{_NAME})?(?=\s*\()/
    STEP: /(parent|self)::node\(\)|\.\.?|(@|child::|attribute::)?(\*|{_NAME}(:{_NAME})?)/
    ROOT: "/"
    %ignore /\s+/
"""
_ANY = 10**6
_FUNCTIONS = {  # with the least and the most arguments of each
    name: counts
    for counts, names in {
        (0, 0): "current false now pi random today true version",
        (0, 1): "normalize-space position string-length uuid",
        (1, 1): "abs acos area asin atan base64-decode boolean boolean-from-string cos count count-non-empty "
        "count-selected date date-time decimal-date-time decimal-time enclosed-area exp exp10 instance int jr:itext "
        "log log10 not number once property sin sqrt string sum tan",
        (1, 2): "randomize round",
        (2, 2): "atan2 coalesce contains ends-with extract-signed format-date format-date-time geofence is-selected "
        "jr:choice-name pow regex selected selected-at starts-with substring-after substring-before",
        (2, 3): "digest substr",
        (3, 3): "if translate",
        (3, 11): "indexed-repeat",
        (4, 4): "pulldata",
        (0, _ANY): "concat max min",
        (1, _ANY): "depend distance intersects join",
        (2, _ANY): "checklist weighted-checklist",
    }.items()
    for name in names.split()
}


class Unreadable(BadContent):
    """A fault of syntax, with which a phone does not even open the form."""


class Formula(Struct):
    """What a formula reads."""

    paths: list[str]  # in the form's own instance: absolute, or relative to the formula's question
    instances: list[str]  # the ids of other instances


def parse_formula(text: str) -> Formula:
    """Raises `BadContent` with the reason why a phone would reject the formula."""
    from lark import UnexpectedCharacters, UnexpectedToken

    try:
        tree = _parser().parse(text)
    except (UnexpectedCharacters, UnexpectedToken) as error:
        if isinstance(error, UnexpectedToken) and error.token.type == "$END":
            raise Unreadable("the formula ends too early. Close each bracket, and finish each comparison.") from None
        rest = " ".join(text[error.pos_in_stream :].split())
        raise Unreadable(f"the formula cannot be read from {quoted(rest)} on.") from None
    formula = Formula([], [])
    # A stack and not recursion: long chains of if() are common. A context of None is another instance.
    waiting: list[tuple[Any, str | None]] = [(tree, ".")]
    while waiting:
        node, context = waiting.pop()
        if node.data == "call":
            _check_call(node, formula)
        elif node.data == "path" and (context := _path(node, context)) is not None:
            formula.paths.append(context)
        waiting += [(inner, context) for inner in node.children if not isinstance(inner, str)]
    return formula


@cache
def _parser() -> "Lark":
    from lark import Lark

    return Lark(_GRAMMAR, start="formula", parser="lalr")


def _check_call(call: Any, formula: Formula) -> None:
    name, *arguments = call.children
    if name not in _FUNCTIONS:
        near = suggestion(name, _FUNCTIONS)
        raise BadContent(f"ODK Collect has no function {quoted(name)}.{near if 'Did you' in near else ''}")
    least, most = _FUNCTIONS[name]
    if not least <= len(arguments) <= most:
        takes = least if least == most else f"at least {least}" if most == _ANY else f"{least} to {most}"
        raise BadContent(f"{name}() has {len(arguments)} arguments, but it takes {takes}.")
    if name == "instance" and arguments[0].children and isinstance(literal := arguments[0].children[0], str):
        formula.instances.append(literal[1:-1])


def _path(path: Any, context: str | None) -> str | None:
    first = path.children[0]
    if first == "/":
        context = ""
    elif not isinstance(first, str):
        context = "." if first.children[0] == "current" else None
    steps = (str(step) for step in path.children if isinstance(step, str) and step != "/")
    spelled = {"parent::node()": "..", "self::node()": "."}
    return None if context is None else "/".join([context, *(spelled.get(step, step) for step in steps)])
