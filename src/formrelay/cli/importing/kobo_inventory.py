"""What formrelay has of a Kobo project and what Kobo has listed, in a temporary file, so that memory stays constant."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from formrelay.formats.kobo import Identity


class Inventory(AbstractContextManager["Inventory"]):
    def __init__(self, stored: Iterable[dict[str, Any]]) -> None:
        self.listed = 0  # different records
        self._database = sqlite3.connect("")
        self._database.executescript(
            "CREATE TABLE stored (key TEXT PRIMARY KEY, id, instance_id, validation_status, deleted);"
            "CREATE TABLE listed (key TEXT PRIMARY KEY)"
        )
        self._database.executemany(
            "INSERT INTO stored VALUES (:key, :id, :instance_id, :validation_status, :deleted)", stored
        )

    def __exit__(self, *exception: object) -> None:
        self._database.close()

    def mark_listed(self, key: str) -> bool:
        """False if Kobo has listed it before, as it does when its pages shift."""
        first = self._database.execute("INSERT OR IGNORE INTO listed VALUES (?)", [key]).rowcount
        self.listed += first
        return bool(first)

    def is_current(self, record: Identity) -> bool:
        found = self._database.execute(
            "SELECT 1 FROM stored WHERE key = ? AND (deleted OR (instance_id = ? AND validation_status IS ?))",
            [record.key, record.instance_id, record.validation_status],
        )
        return found.fetchone() is not None

    def unlisted(self) -> Iterator[tuple[str, str]]:
        """Kobo's `_id` and the submission's id."""
        return self._database.execute(
            "SELECT key, id FROM stored WHERE NOT deleted AND key NOT IN (SELECT key FROM listed) ORDER BY rowid"
        )
