"""Holds the records of an import in a temporary database on disk, so that memory does not grow with their number."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from formrelay.cli.importing.inputs import Entry

_MOST_RELATIVES = 50

_encoder = msgspec.msgpack.Encoder(enc_hook=bytes)
_decoder = msgspec.msgpack.Decoder(Entry, dec_hook=lambda _, name: Path(name.decode(errors="surrogateescape")))


class Spool:
    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)  # `Batcher` reads it in a thread
        self._database.executescript(
            "PRAGMA page_size = 32768;"
            "PRAGMA journal_mode = OFF;"
            "CREATE TABLE records (number INTEGER PRIMARY KEY, file, instance_id, deprecated_id, entry);"
            "CREATE INDEX by_file ON records (file);"
            "CREATE TABLE names (name PRIMARY KEY, family) WITHOUT ROWID;"
            "CREATE INDEX names_by_family ON names (family);"
            "CREATE TABLE members (family, number);"
            "CREATE INDEX by_family ON members (family);"
        )

    def close(self) -> None:
        self._database.close()

    def add(self, file: int, entry: Entry) -> None:
        row = (file, entry.instance_id, entry.deprecated_id, _encoder.encode(entry))
        self._database.execute("INSERT INTO records VALUES (NULL, ?, ?, ?, ?)", row)

    def drop(self, file: int) -> None:
        self._database.execute("DELETE FROM records WHERE file = ?", (file,))

    def __len__(self) -> int:
        return int(self._database.execute("SELECT count(*) FROM records").fetchone()[0])

    def of_file(self, file: int) -> Iterator[Entry]:
        found = self._database.execute("SELECT number FROM records WHERE file = ? ORDER BY number", (file,))
        return (self._entry(number) for (number,) in found)

    def __iter__(self) -> Iterator[Entry]:
        """Keeps the order of the records, except that an edit comes after the record that it replaces."""
        replaced = (
            "SELECT deprecated_id FROM records WHERE deprecated_id NOT NULL INTERSECT SELECT instance_id FROM records"
        )
        to_come = {instance_id for (instance_id,) in self._database.execute(replaced)}
        waiting: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
        records = self._database.execute(
            "SELECT number, instance_id, deprecated_id, entry FROM records ORDER BY number"
        )
        for number, instance_id, deprecated_id, encoded in records:
            if deprecated_id in to_come and deprecated_id != instance_id:
                waiting[deprecated_id].append((number, instance_id))
                continue
            ready = [(number, instance_id)]
            for each, its_id in ready:
                yield _decoded(encoded, number) if each == number else self._entry(each)
                to_come.discard(its_id)
                ready += waiting.pop(its_id, ())
        for ring in waiting.values():  # records that claim to replace each other
            yield from (self._entry(number) for number, _ in ring)

    def with_relatives(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        """Gives each entry the earlier ones that share a key or an id with it, directly or through others.

        A dry run undoes each batch, so they are tried again in its batch. Of a long series, the first and the latest
        decide what becomes of the next.
        """
        run = self._database.execute
        for entry in entries:
            names = {entry.key, entry.instance_id, entry.deprecated_id, entry.origin} - {None}
            found = {row[0] for name in names for row in run("SELECT family FROM names WHERE name = ?", (name,))}
            family = min(found, default=entry.number)
            for other in found - {family}:
                run("UPDATE names SET family = ? WHERE family = ?", (family, other))
                run("UPDATE members SET family = ? WHERE family = ?", (family, other))
            for name in names:
                run("INSERT OR IGNORE INTO names VALUES (?, ?)", (name, family))
            members = "SELECT rowid, number FROM members WHERE family = ? ORDER BY rowid"
            earlier = {
                *run(f"{members} LIMIT 1", (family,)),
                *run(f"{members} DESC LIMIT ?", (family, _MOST_RELATIVES)),
            }
            run("INSERT INTO members VALUES (?, ?)", (family, entry.number))
            yield replace(entry, relatives=tuple(self._entry(number) for _, number in sorted(earlier)))

    def _entry(self, number: int) -> Entry:
        (encoded,) = self._database.execute("SELECT entry FROM records WHERE number = ?", (number,)).fetchone()
        return _decoded(encoded, number)


def _decoded(encoded: bytes, number: int) -> Entry:
    return replace(_decoder.decode(encoded), number=number)
