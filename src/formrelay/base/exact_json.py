"""JSON that comes from users, read so that nothing is lost: `1.50` stays `1.50`, and no key hides another."""

import hashlib
import json
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any, cast

import msgspec

from formrelay.base.errors import BadContent, quoted, suggestion
from formrelay.base.limits import Limits

_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_CONTAINERS = (dict, list)
_ALL_BUT_OPENINGS = bytes(set(range(256)) - set(b"[{"))


class Number(str):
    """A JSON number, as it was written."""

    __slots__ = ()


class LongText(ABC):
    """A JSON string that was left on disk. Whatever wants it as text calls `read`, which holds it to the limits."""

    @abstractmethod
    def pieces(self) -> Iterator[str]: ...

    @abstractmethod
    def read(self) -> str: ...


LONG_TEXT_MARK = b"NaN"
"""Stands for a `LongText` in what `decode` is given. The parser reports it, and no valid JSON holds it."""


def number_or_text(text: str) -> str:
    return Number(text) if _JSON_NUMBER.fullmatch(text) else text


_SHORT_NUMBERS = {str(number): Number(number) for number in range(-99, 1000)}


def _number(text: str) -> Number:
    """Make a `Number`. Short ones are shared, or a list of digits would take fifty times its size in memory."""
    return _SHORT_NUMBERS.get(text) or Number(text)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise BadContent(f"The JSON has the key {quoted(key)} twice in one object. Keep one of them.")
    return members


def _unquoted(value: Number | LongText) -> msgspec.Raw | str:
    return msgspec.Raw(value.encode()) if isinstance(value, Number) else value.read()


_encoder = msgspec.json.Encoder(enc_hook=_unquoted)
_text_checker = msgspec.json.Encoder(enc_hook=lambda _: None)


def _new_decoder(long_texts: Sequence[LongText]) -> json.JSONDecoder:
    waiting = iter(long_texts)

    def constant(name: str) -> LongText:
        if name != "NaN" or (text := next(waiting, None)) is None:
            raise BadContent(f"The JSON holds {name}, which JSON does not allow. Use null or a number.")
        return text

    return json.JSONDecoder(parse_float=_number, parse_int=_number, parse_constant=constant, object_pairs_hook=_object)


_usual_decoder = _new_decoder(())


def decode(data: bytes | str, limits: Limits, long_texts: Sequence[LongText] = ()) -> Any:
    """Read JSON. Every number comes back as a `Number`, and each `LONG_TEXT_MARK` as the next of `long_texts`."""
    try:
        value = json.loads(data, cls=cast(Any, lambda: _new_decoder(long_texts) if long_texts else _usual_decoder))
        if not isinstance(data, bytes) or len(data.translate(None, _ALL_BUT_OPENINGS)) > limits.nesting:
            limits.check("nesting", _depth(value), "The JSON's nesting")
        if not isinstance(data, bytes) or b"\\u" in data or b"\xed" in data or b"\0" in data:  # may hold a surrogate
            try:
                _text_checker.encode(value)
            except UnicodeEncodeError:
                value = _repaired(value)
    except json.JSONDecodeError as error:
        raise BadContent(f"This is not JSON: {error.msg} at line {error.lineno}, column {error.colno}.") from None
    except UnicodeError as error:
        raise BadContent(f"The JSON is not valid Unicode ({error}). Save it as UTF-8.") from None
    except RecursionError:
        raise BadContent(f"The JSON's nesting is over the limit of {limits.nesting} (--max-nesting).") from None
    return value


def without_surrogates(text: str) -> str:
    """Join the two halves of each emoji. A half that is alone, as in text that was cut short, becomes U+FFFD."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _repaired(value: Any) -> Any:
    if isinstance(value, dict):
        return _object([(without_surrogates(key), _repaired(item)) for key, item in value.items()])
    if isinstance(value, list):
        return [_repaired(item) for item in value]
    return without_surrogates(value) if type(value) is str else value


encode = _encoder.encode
"""Write JSON. A `Number` is written as the number that it spells."""


def digest(value: Any) -> str:
    """The SHA-256 of the JSON with its keys sorted and no white space. No `LongText` is read whole."""
    texts = []

    def marked(item: Number | LongText) -> msgspec.Raw:
        if isinstance(item, Number):
            return msgspec.Raw(item.encode())
        texts.append(item)
        return msgspec.Raw(b'"\0"')  # in any other string a NUL is escaped

    first, *rest = msgspec.json.encode(value, enc_hook=marked, order="sorted").split(b"\0")
    hashed = hashlib.sha256(first)
    for text, after in zip(texts, rest, strict=True):
        for piece in text.pieces():
            hashed.update(encode(piece)[1:-1])
        hashed.update(after)
    return hashed.hexdigest()


def _depth(value: Any) -> int:
    depth = 0
    level = [value]
    while level := [item for item in level if isinstance(item, _CONTAINERS)]:
        depth += 1
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    return depth


def kind_of(value: Any) -> str:
    """What a decoded value is, in the words of a message."""
    match value:
        case None:
            return "null"
        case bool():
            return "true" if value else "false"
        case Number() | int() | float():
            return "a number"
        case str() | LongText():
            return "text"
        case list():
            return "a list"
    return "an object"


def expect_object(value: Any, place: str, keys: Collection[str] | None = None) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise BadContent(f"{place}: expected an object, but got {kind_of(value)}.")
    if keys is not None:
        for key in value:
            if key not in keys:
                raise BadContent(f"{place}: {quoted(key)} does not belong here.{suggestion(key, keys)}")
    return value


def expect_list(value: Any, place: str) -> list[Any]:
    if not isinstance(value, list):
        raise BadContent(f"{place}: expected a list, but got {kind_of(value)}.")
    return value


def expect_text(value: Any, place: str) -> str:
    """A value as text, where a number counts as it was written. Any other value is refused."""
    if isinstance(value, LongText):
        return value.read()
    if not isinstance(value, str):
        raise BadContent(f"{place}: expected text, but got {kind_of(value)}.")
    return str(value)


def optional_text(value: Any, place: str) -> str | None:
    """A value as text, or None for null and blank text."""
    return text if value is not None and (text := expect_text(value, place)).strip() else None


def expect_bool(value: Any, place: str) -> bool:
    if not isinstance(value, bool):
        raise BadContent(f"{place}: expected true or false, but got {kind_of(value)}.")
    return value


def expect_whole_number(value: Any, place: str) -> int:
    if not re.fullmatch(r"[0-9]{1,10}", str(value)):
        raise BadContent(f"{place}: expected a whole number, but got {quoted(str(value))}.")
    return int(value)


def expect_one_of(value: Any, place: str, allowed: Collection[str]) -> Any:
    text = expect_text(value, place)
    if text not in allowed:
        raise BadContent(f"{place}: {quoted(text)} is not allowed.{suggestion(text, allowed)}")
    return text
