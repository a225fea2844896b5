"""Names of tables and columns that SQL takes without quotes."""

import unicodedata
from collections.abc import Iterable

LONGEST_NAME = 63  # bytes: PostgreSQL cuts a longer name off

# PostgreSQL's reserved words, and the columns that it gives every table.
_RESERVED_WORDS = """
    all analyse analyze and any array as asc asymmetric authorization binary both case cast check collate collation
    column concurrently constraint create cross current_catalog current_date current_role current_schema current_time
    current_timestamp current_user default deferrable desc distinct do else end except false fetch for foreign freeze
    from full grant group having ilike in initially inner intersect into is isnull join lateral leading left like limit
    localtime localtimestamp natural not notnull null offset on only or order outer overlaps placing primary references
    returning right select session_user similar some symmetric system_user table tablesample then to trailing true
    union unique user using variadic verbose when where window with
    cmax cmin ctid tableoid xmax xmin
"""
_RESERVED = frozenset(_RESERVED_WORDS.split())


def plain(key: str) -> str:
    """A key in lower case, with `_` for whatever is not a letter or digit. Accents and vowel signs count as letters."""
    letters = unicodedata.normalize("NFC", key[: 4 * LONGEST_NAME].lower())
    return "".join(each if each.isalnum() or unicodedata.category(each)[0] == "M" else "_" for each in letters)


def as_name(stem: str, ending: str = "", longest: int = LONGEST_NAME) -> str:
    """A valid name from a `plain` stem, which is shortened so that `ending` fits."""
    stem = f"_{stem}" if stem[:1].isdigit() else stem
    name = stem.encode()[: longest - len(ending.encode())].decode(errors="ignore") + ending
    return f"{name}_" if name in _RESERVED else name


class Names:
    """Gives out names that differ from each other, and from those that are `taken`."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._last_numbers: dict[str, int] = {}

    def reserve(self, names: Iterable[str]) -> None:
        self._taken.update(names)

    def give(self, stem: str, ending: str = "") -> str:
        name = wanted = as_name(stem, ending)
        while name in self._taken:
            number = self._last_numbers[wanted] = self._last_numbers.get(wanted, 1) + 1
            name = as_name(stem, f"{ending}_{number}")
        self._taken.add(name)
        return name
