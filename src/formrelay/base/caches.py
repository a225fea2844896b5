"""Caches that are bounded by the size of what they hold, since users choose how large each entry is."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

_Key = TypeVar("_Key", bound=Hashable)
_Text = TypeVar("_Text", str, bytes)
_Value = TypeVar("_Value")

_ENTRY_BYTES = 256  # counted for each entry, so that tiny ones are bounded too
_TEXTS_BYTES = 4 * 1024 * 1024


class SizedCache(Generic[_Key, _Value]):
    """Keeps the most recently used values, up to `most_bytes`. Any thread may use it.

    One entry that is larger than that by itself is kept as well, or it would have to be made again for each use.
    """

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._entries: OrderedDict[_Key, tuple[_Value, int]] = OrderedDict()  # least recently used first
        self._bytes = 0
        self._oversized: tuple[_Key, _Value] | None = None
        self._lock = threading.Lock()

    def get(self, key: _Key) -> _Value | None:
        with self._lock:
            if entry := self._entries.get(key):
                self._entries.move_to_end(key)
                return entry[0]
            return self._oversized[1] if self._oversized and self._oversized[0] == key else None

    def put(self, key: _Key, value: _Value, size: int) -> _Value:
        size += _ENTRY_BYTES
        with self._lock:
            if size > self._most_bytes:
                self._oversized = key, value
            elif key not in self._entries:
                self._entries[key] = value, size
                self._bytes += size
                while self._bytes > self._most_bytes:
                    self._bytes -= self._entries.popitem(last=False)[1][1]
        return value

    def discard(self, unwanted: Callable[[_Key], bool]) -> None:
        with self._lock:
            for key in list(filter(unwanted, self._entries)):
                self._bytes -= self._entries.pop(key)[1]
            if self._oversized and unwanted(self._oversized[0]):
                self._oversized = None

    def clear(self) -> None:
        self.discard(lambda key: True)


def cached_by_text(make: Callable[[_Text], _Value]) -> Callable[[_Text], _Value]:
    """Cache a function of one text, whose result grows with the length of that text."""
    cache: SizedCache[_Text, _Value] = SizedCache(_TEXTS_BYTES)

    def cached(text: _Text) -> _Value:
        value = cache.get(text)
        return cache.put(text, make(text), len(text)) if value is None else value

    return cached
