"""The grammar of conditions, and the messages for syntax errors. Nothing here knows a form."""

import re
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from formrelay.base.errors import BadContent, quoted
from formrelay.base.limits import Limits
from formrelay.forms.conditions.model import Connective

if TYPE_CHECKING:
    from lark import Lark, Token

# Pasted text brings invisible marks: a byte order mark, a zero-width space, marks of writing direction.
_SPACE = r"\s\ufeff\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069"
# Everything but punctuation (a path's slash is allowed), because \w lacks the vowel signs of many scripts.
LETTER = rf"[^{_SPACE}\x00-\x2c\x2e\x3a-\x40\x5b-\x5e\x60\x7b-\x7f“”„‘’‚]"
SEGMENT = rf"(?:{LETTER}+|`(?:[^`]|``)*+`)"
NAME = rf"{SEGMENT}(?:\.{SEGMENT})*"
KEYWORDS = frozenset({"and", "or", "not", "like", "rlike"})

_END = rf"(?!{LETTER}|\.)"
# ANY, ALL and COUNT are known by what follows them, so they can still be keys.
_BEFORE_REPEAT = rf"{_END}(?=[{_SPACE}]*+(?!(?i:and|or|not){_END}){NAME}[{_SPACE}]*+\()"
_QUOTED = (
    r'"(?:[^"]|"")*+"',
    r"'(?:[^']|'')*+'",
    r"[“”„][^“”]*[“”]",
    r"[‘’‚](?:[^‘’]|’(?=\w))*[‘’]",
    # An editor may curl only one of a pair.
    r'["“”„][^"“”]*["“”]',
    r"['‘’‚][^'‘’]*['‘’]",
)
_GRAMMAR = rf"""
    ?either: both | either _OR both
    ?both: negation | both _AND negation
    ?negation: _NOT negation -> negation | check | _OPEN either _CLOSE
        | QUANTIFIER NAME _OPEN either _CLOSE -> quantified
        | COUNT _OPEN NAME _CLOSE COMPARISON (NUMBER | _LEFT NAME _RIGHT) -> check
    check: NAME [COMPARISON (NUMBER | TEXT | _LEFT NAME _RIGHT) | PATTERN TEXT]

    _OR.2: /\|\||[Oo][Rr]{_END}/
    _AND.2: /&&|[Aa][Nn][Dd]{_END}/
    _NOT.2: /!(?!=)|[Nn][Oo][Tt]{_END}/
    PATTERN.2: /[Rr]?[Ll][Ii][Kk][Ee]{_END}/
    QUANTIFIER.2: /(?i:any|all){_BEFORE_REPEAT}/
    COUNT.2: /(?i:count)(?=[{_SPACE}]*+\()/
    COMPARISON: /==?|<>|!=|<=?|>=?/
    NUMBER: /[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?{_END}/
    TEXT: /{"|".join(_QUOTED)}/
    NAME: /{NAME}/
    _OPEN: "("
    _CLOSE: ")"
    _LEFT: "["
    _RIGHT: "]"
    %ignore /[{_SPACE}]+/
"""

_A_CHECK = "a reference, such as Q3 or a question's key"
_EXPECTED_AFTER = {
    "COMPARISON": "a number, text in quotes, or a reference in [brackets]",
    "PATTERN": "a pattern in quotes",
    "NAME": "AND, OR, or a comparison such as ==",
    **dict.fromkeys(("NUMBER", "TEXT", "_RIGHT", "_CLOSE"), "AND or OR"),
}
_EXPECTED_IN_COUNT = (
    '"("',
    "the name of a repeat",
    '")"',
    "a comparison, such as > 5",
    "a number, or a reference in [brackets]",
)

Written = list["Token"]
"""A check as it was written: a name, or a name, an operator and an operand. COUNT may come first."""


class Quantified(NamedTuple):
    """ANY or ALL as it was written."""

    word: "Token"
    repeat: "Token"
    inner: "WrittenSteps"


WrittenSteps = list[Written | Quantified | Connective]


class _Steps:
    """Collects a condition's steps while it is parsed, so that no tree is built and none has to be walked."""

    def check(self, tokens: list["Token"]) -> WrittenSteps:
        return [tokens]

    def quantified(self, parts: list[Any]) -> WrittenSteps:
        return [Quantified(*parts)]

    def negation(self, operands: list[WrittenSteps]) -> WrittenSteps:
        return self._then(operands, "NOT")

    def both(self, operands: list[WrittenSteps]) -> WrittenSteps:
        return self._then(operands, "AND")

    def either(self, operands: list[WrittenSteps]) -> WrittenSteps:
        return self._then(operands, "OR")

    def _then(self, operands: list[WrittenSteps], connective: Connective) -> WrittenSteps:
        steps, *others = operands
        for other in others:
            steps.extend(other)
        steps.append(connective)
        return steps


@cache
def _parser() -> "Lark":
    from lark import Lark  # slow to import, and running a saved condition does not need it

    return Lark(_GRAMMAR, start="either", parser="lalr", transformer=_Steps(), maybe_placeholders=False)


def refusal(position: int, message: object) -> BadContent:
    return BadContent(f"The condition, at position {position + 1}: {message}")


def span(token: "Token") -> tuple[int, int]:
    return token.start_pos or 0, token.end_pos or 0


def read_steps(text: str, limits: Limits) -> WrittenSteps:
    """Parse a condition into its checks and connectives, in postfix order."""
    limits.check("condition_length", len(text), "The condition's length")
    if broken := re.search(r"[\ud800-\udfff]", text):
        raise refusal(broken.start(), "this is not valid Unicode. Write the condition in UTF-8.")
    if re.fullmatch(f"[{_SPACE}]*", text):
        return []
    from lark import UnexpectedInput

    parser = _parser().parse_interactive(text)
    seen: list[Token] = []
    opened: list[int] = []
    negations = 0
    try:
        for token in parser.lexer_thread.lex(parser.parser_state):  # type: ignore[no-untyped-call]
            parser.feed_token(token)
            seen.append(token)
            if token.type == "_OPEN":
                opened.append(span(token)[0])
            elif token.type == "_CLOSE":
                opened.pop()
            negations = negations + 1 if token.type == "_NOT" else 0
            place = f"The condition's nesting, at position {span(token)[0] + 1},"
            limits.check("condition_nesting", max(len(opened), negations), place)
    except UnexpectedInput as error:
        raise _unexpected(text, error.pos_in_stream or 0, seen) from None
    try:
        steps: WrittenSteps = parser.feed_eof(seen[-1])  # type: ignore[no-untyped-call]
    except UnexpectedInput:
        if opened:
            raise refusal(opened[-1], 'this "(" is never closed. Add a ")".') from None
        raise refusal(len(text), f"expected {_expected(seen)}, but the condition ends.") from None
    return steps


def _expected(seen: list["Token"]) -> str:
    kinds = [token.type for token in seen[-5:]]
    if "COUNT" in kinds:
        return _EXPECTED_IN_COUNT[kinds[::-1].index("COUNT")]
    return '"]"' if kinds[-2:] == ["_LEFT", "NAME"] else _EXPECTED_AFTER.get(kinds[-1] if kinds else "", _A_CHECK)


def _unexpected(text: str, position: int, seen: list["Token"]) -> BadContent:
    rest = text[position:]
    if rest[0] in "\"'“”„‘’‚`" and not re.match("|".join((*_QUOTED, SEGMENT)), rest):
        return refusal(position, f"this {rest[0]} is never closed.")
    hint = ""
    if seen and seen[-1].type == "NAME" and re.match(r"(?i)not\s+r?like\b", rest):
        hint = ' NOT goes before the reference: NOT notes LIKE "a%".'
    elif seen and seen[-1].type == "NAME" and seen[-1].upper() in ("ANY", "ALL"):
        hint = f" To ask about the entries of a repeat, write {seen[-1].upper()} kids (age < 5)."
    elif seen and seen[-1].type == "NAME" and rest[0] not in "()[]&|!":
        hint = " A key that is not a plain word goes in `backticks`."
    return refusal(position, f"expected {_expected(seen)}, but got {quoted(rest.split()[0])}.{hint}")


def unquote(written: str) -> str:
    """Remove the quotes from a text. A doubled straight quote or backtick is one; a backslash is plain text."""
    mark, inner = written[0], written[1:-1]
    return inner.replace(mark * 2, mark) if mark in "\"'`" else inner


def quote(text: str, mark: str) -> str:
    return mark + text.replace(mark, mark * 2) + mark


class Segment(NamedTuple):
    """One of the words between the dots of a name."""

    word: str
    backticked: bool


def segments(name: str) -> list[Segment]:
    words = re.findall(SEGMENT, name)
    return [Segment(unquote(word), True) if word[0] == "`" else Segment(word, False) for word in words]
