"""Fills a SQLite store in seconds, by copying the rows that formrelay itself wrote for a few submissions."""

import os
import sqlite3
from contextlib import closing

from formrelay.base.settings import StorageSettings

# An original's copies have its id plus multiples of `span`, so the rows that belong together still do.
_SUBMISSION = "respondent_id + copy_index * :span"
_DELIVERY = "copy_index * :delivery_span"
_COPIED = {
    "submissions": {
        "respondent_id": _SUBMISSION,
        # Real ids begin with the time. These rise as they do, and lie before any that are made later.
        "submission_id": (
            "printf('00000000-%04x-7%03x-8000-%012x', copy_index / 4096, copy_index % 4096, respondent_id)"
        ),
    },
    "revisions": {"respondent_id": _SUBMISSION},
    "deliveries": {
        "number": f"number + {_DELIVERY}",
        "id": f"printf('msg_%012x%020x', number + {_DELIVERY}, abs(random()))",
        "respondent_id": _SUBMISSION,
        "position": "position + copy_index",
        "tries": "0",
        "server_errors": "0",
        "next_attempt_at": "NULL",
    },
    "copies": {"respondent_id": _SUBMISSION, "last_delivery": f"last_delivery + {_DELIVERY}"},
}


def multiply(storage: StorageSettings, times: dict[str, int]) -> None:
    """Copies the only submission of each form, with its deliveries, until the form has `times[key]` of them.

    No server may be running.
    """
    with closing(sqlite3.connect(storage.data_dir / "formrelay.db")) as database:
        database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -500000")
        database.execute("CREATE TEMP TABLE originals (original_id INTEGER PRIMARY KEY, times INTEGER)")
        database.executemany(
            "INSERT INTO originals SELECT s.respondent_id, ? FROM submissions s "
            "JOIN forms f ON f.id = s.form_id WHERE f.key = ?",
            [(count, key) for key, count in times.items()],
        )
        values = {
            "most": max(times.values()),
            "span": database.execute("SELECT max(respondent_id) FROM submissions").fetchone()[0],
            "delivery_span": database.execute("SELECT max(number) FROM deliveries").fetchone()[0],
        }
        for table, changed in _COPIED.items():
            _copy_rows(database, table, changed, values)
        database.commit()
        database.execute("PRAGMA journal_mode = WAL")
    # Or the kernel would still be writing all this out during the measurement.
    with (storage.data_dir / "formrelay.db").open("rb") as file:
        os.fsync(file.fileno())


def _copy_rows(database: sqlite3.Connection, table: str, changed: dict[str, str], values: dict[str, int]) -> None:
    database.execute(
        f"CREATE TEMP TABLE patterns AS SELECT * FROM {table} JOIN originals ON original_id = respondent_id"
    )
    columns = [changed.get(name, f'"{name}"') for _, name, *_ in database.execute(f"PRAGMA table_info({table})")]
    database.execute(
        "WITH RECURSIVE indexes(copy_index) AS "
        "(SELECT 1 UNION ALL SELECT copy_index + 1 FROM indexes WHERE copy_index < :most) "
        f"INSERT INTO {table} SELECT {', '.join(columns)} FROM indexes CROSS JOIN patterns WHERE copy_index < times",
        values,
    )
    database.execute("DROP TABLE patterns")
