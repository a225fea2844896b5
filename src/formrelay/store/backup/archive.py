"""The file that holds a backup. It is a ZIP archive, the same for both databases.

manifest.json      the format version, each table's columns and last number, and how much there is
key                the installation's key
tables/NAME.jsonl  a line for each row: its values in the order of the columns, with bytes as base64
files/ID           the uploaded files
"""

import os
import stat
import struct
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo, is_zipfile

import msgspec
from msgspec import Struct
from sqlalchemy import MetaData, Table

from formrelay.base.errors import SetupError
from formrelay.base.keys import sync_folder
from formrelay.store.files.file_store import CHUNK_BYTES
from formrelay.store.migrations import format_version, is_known, schema_at
from formrelay.store.schema import actions, metadata, nodes


def _backed_up(schema: MetaData) -> list[Table]:
    """The tables that a backup holds, each after those that it refers to."""
    return [table for table in schema.sorted_tables if table.name not in (nodes.name, actions.name)]


TABLES = _backed_up(metadata)
_SIGNATURE = b"formrelay backup"  # the archive's comment
BATCH_BYTES = 1024 * 1024
_DAMAGE = (BadZipFile, zlib.error, struct.error, EOFError, KeyError, ValueError, RuntimeError, OSError)


class Summary(Struct, frozen=True):
    owners: int
    forms: int
    submissions: int
    deliveries: int
    files: int
    missing_files: int  # named by the database, but lost from the file store before the backup


class _Versioned(Struct, frozen=True):
    format: str


class Manifest(_Versioned, frozen=True):
    created_at: str
    counters: dict[str, int]
    summary: Summary
    columns: dict[str, list[str]] = {}  # format 1 names none: its order is that of the first migration


class BackupWriter:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive

    def _entry(self, name: str, compression: int = ZIP_DEFLATED) -> IO[bytes]:
        entry = ZipInfo(name)
        entry.compress_type, entry.external_attr = compression, (stat.S_IFREG | 0o600) << 16
        return self._archive.open(entry, "w", force_zip64=True)

    def table(self, table: Table) -> IO[bytes]:
        return self._entry(f"tables/{table.name}.jsonl")

    def file(self, file_id: str) -> IO[bytes]:
        return self._entry(f"files/{file_id}", ZIP_STORED)  # photos and recordings do not shrink

    def finish(self, key: bytes, manifest: Manifest) -> None:
        for name, content in (("key", key), ("manifest.json", msgspec.json.encode(manifest))):
            with self._entry(name) as entry:
                entry.write(content)


@contextmanager
def writing(path: Path) -> Iterator[BackupWriter]:
    """Write a backup at `path`. The file gets that name only when it is complete and on disk."""
    try:
        if path.exists() and not _is_replaceable(path):
            raise SetupError(f"{path} exists and is not a formrelay backup, so it is left alone. Name another file.")
        descriptor, scratch = tempfile.mkstemp(".part", f".{path.name}.", path.parent)
        try:
            with os.fdopen(descriptor, "wb") as file:
                with ZipFile(file, "w") as archive:
                    archive.comment = _SIGNATURE
                    yield BackupWriter(archive)
                file.flush()
                os.fsync(descriptor)
            Path(scratch).replace(path)
            sync_folder(path.parent)
        finally:
            Path(scratch).unlink(missing_ok=True)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}. Fix that, or name another file.") from None


def _is_replaceable(path: Path) -> bool:
    if path.is_file() and is_zipfile(path):
        with suppress(BadZipFile), ZipFile(path) as archive:
            return archive.comment == _SIGNATURE
    return path.is_file() and path.stat().st_size == 0


class BackupReader:
    def __init__(self, archive: ZipFile, path: Path) -> None:
        """Read the whole backup once, so that damage is found before a restore begins."""
        self._archive = archive
        manifest = archive.read("manifest.json")
        version = msgspec.json.decode(manifest, type=_Versioned).format
        if not is_known(version):
            raise SetupError(
                f"{path} has format version {version}, which this formrelay does not know. Install a newer one."
            )
        self.manifest = msgspec.json.decode(manifest, type=Manifest)
        self.tables = TABLES if version == format_version() else _backed_up(schema_at(version))
        self.counters = self.manifest.counters
        self.key = archive.read("key")
        self.file_ids = [name.removeprefix("files/") for name in archive.namelist() if name.startswith("files/")]
        if len(self.file_ids) != self.manifest.summary.files or not all(map(str.isalnum, self.file_ids)):
            raise BadZipFile
        for file_id in self.file_ids:
            with self.file(file_id) as file:
                while file.read(CHUNK_BYTES):
                    pass
        for table in self.tables:
            for _ in self.rows(table):
                pass

    def file(self, file_id: str) -> IO[bytes]:
        return self._archive.open(f"files/{file_id}")

    def rows(self, table: Table) -> Iterator[Sequence[dict[str, Any]]]:
        """The rows of one of `tables`, in batches."""
        names = self.manifest.columns.get(table.name, table.c.keys())
        kinds = tuple(table.c[name].type.python_type | None for name in names)
        decode = msgspec.json.Decoder(tuple.__class_getitem__(kinds), strict=False).decode  # SQLite's true is 1
        with self._archive.open(f"tables/{table.name}.jsonl") as lines:
            while batch := lines.readlines(BATCH_BYTES):
                yield [dict(zip(names, decode(line), strict=True)) for line in batch]


@contextmanager
def reading(path: Path) -> Iterator[BackupReader]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    with file:
        try:
            reader = BackupReader(ZipFile(file), path)
        except _DAMAGE:
            raise SetupError(
                f"{path} is damaged, cut short or not a formrelay backup. Nothing was restored. Try another copy."
            ) from None
        yield reader
