"""Loads what a release stored, as `write_fixture.py` saved it."""

import base64
import hashlib
import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from zipfile import ZipFile

from tests.support.postgres import query

RELEASES = Path(__file__).parent / "releases"


class Fixture:
    """One database of one release. Its destinations are pointed at `ports`, on which this test's receivers listen."""

    def __init__(self, release, database, **ports):
        self._folder = RELEASES / release / database
        text = self._text("observed.json")
        saved = json.loads(text)
        hosts = [[f"127.0.0.1:{each[kind]}/".encode() for each in (saved["ports"], ports)] for kind in ports]
        self._changes = dict(hosts)
        for queue in saved["shown"]["/api/queues"]["body"]["items"]:  # a queue is found by its URL's digest
            url = queue["url"].encode()
            self._changes[hashlib.sha256(url).digest()] = hashlib.sha256(self._changed(url)).digest()
        self.observed = json.loads(self._changed(text.encode()))

    def _text(self, name):
        return (self._folder / name).read_text("utf-8")

    def _changed(self, content):
        for old, new in self._changes.items():
            content = content.replace(old, new)
        return content

    def install(self, storage):
        for name, content in json.loads(self._text("folder.json")).items():
            (storage.data_dir / name).parent.mkdir(parents=True, exist_ok=True)
            (storage.data_dir / name).write_bytes(content.encode())
        sql = self._changed(self._text("database.sql").encode()).decode()
        for old, new in self._changes.items():  # bytes are dumped as hexadecimal digits
            sql = sql.replace(old.hex(), new.hex()).replace(old.hex().upper(), new.hex())
        if storage.database:
            query(storage.database, f"DROP SCHEMA public CASCADE; CREATE SCHEMA public; {sql}")
        else:
            with closing(sqlite3.connect(storage.data_dir / "formrelay.db")) as connection:
                connection.executescript(sql)

    def write_backup(self, path):
        with ZipFile(path, "w") as archive:
            for name, content in json.loads(self._text("backup.json")).items():
                if name.startswith("tables/"):
                    rows = [list(map(self._changed_value, json.loads(line))) for line in content.splitlines()]
                    archive.writestr(name, "".join(json.dumps(row) + "\n" for row in rows))
                else:
                    archive.writestr(name, content)
        return path

    def _changed_value(self, value):
        if not isinstance(value, str):
            return value
        with suppress(ValueError):  # a backup holds bytes as base64
            content = base64.b64decode(value, validate=True)
            if (changed := self._changed(content)) != content:
                return base64.b64encode(changed).decode()
        return self._changed(value.encode()).decode()
