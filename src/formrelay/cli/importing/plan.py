"""Reads all files and folders before anything is sent, and puts their records in the order in which to send them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

import msgspec
from msgspec import Struct

from formrelay.base.errors import BadContent, NotFound, TooLarge, quoted
from formrelay.cli.importing.batches import Batcher, Summary
from formrelay.cli.importing.inputs import Entry, InputReader, NoRecords, Unreadable
from formrelay.cli.output import note

_RECORD_SUFFIXES = {".xml", ".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".xlsx", ".xls"}
_NOT_THE_USERS = (".", "~$", "__MACOSX")  # hidden files, and what Excel and macOS leave about

_encoder = msgspec.msgpack.Encoder(enc_hook=bytes)
_decoder = msgspec.msgpack.Decoder(Entry, dec_hook=lambda _, name: Path(name.decode(errors="surrogateescape")))


class _Spooled(Struct, frozen=True, gc=False):
    start: int
    size: int
    instance_id: str | None
    deprecated_id: str | None


class _File(Struct):
    path: Path
    named: bool  # on the command line, and not only found in a folder
    records: list[_Spooled] = []
    faults: list[Unreadable] = []
    form_key: str | None = None
    is_table: bool = False


class Plan:
    """The records of an import, in sending order.

    They wait in `spool`, a temporary file, so memory holds no answers.
    """

    def __init__(self, reader: InputReader, spool: IO[bytes], summary: Summary) -> None:
        self._reader = reader
        self._spool = spool
        self._summary = summary
        self._files: list[_File] = []
        self._attachments: set[Path] = set()

    def read(self, paths: Sequence[Path], advance: Callable[[int], None]) -> None:
        for file in _files_in(paths):
            try:
                self._read(file, advance)
            except NoRecords as error:
                # `submit FORM folder/*` names the form's own file too.
                if file.named and len(paths) == 1:
                    file.faults = [Unreadable(str(file.path), str(error))]
                else:
                    note(f"Skipped {file.path}: it is a form.")
            except (BadContent, TooLarge, OSError) as error:
                detail = f"{error.strerror}." if isinstance(error, OSError) else str(error)
                file.records, file.faults = [], [Unreadable(str(file.path), detail)]
            self._files.append(file)
        self._files = [file for file in self._files if not self._is_attachment(file)]
        self._refuse_other_forms()
        for fault in (fault for file in self._files for fault in file.faults):
            self._summary.refuse(fault.place, fault.detail)
        if len((pages := self._reader.saved_pages).ids) < pages.count:
            note(
                f"The saved pages hold {len(pages.ids):,} of Kobo's {pages.count:,} records. "
                "Submit the other pages too, or use: formrelay pull kobo"
            )

    def _read(self, file: _File, advance: Callable[[int], None]) -> None:
        for entry in self._reader.read(file.path):
            advance(1)
            if isinstance(entry, Unreadable):
                file.faults.append(entry)
                continue
            start, size = self._spool.tell(), self._spool.write(_encoder.encode(entry))
            file.records.append(_Spooled(start, size, entry.instance_id, entry.deprecated_id))
            file.form_key, file.is_table = entry.form_key, entry.is_row
            self._attachments.update(entry.files)
        if file.named and not file.records and not file.faults:
            note(f"{file.path} holds no records.")

    def _is_attachment(self, file: _File) -> bool:
        return file.path in self._attachments and not any(record.instance_id for record in file.records)

    def _refuse_other_forms(self) -> None:
        """Refuses the instances that name another form, since a phone keeps those of all its forms in one folder.

        If no instance names this form, all are kept. They count as refused and not as skipped, because the records of a
        renamed form look the same.
        """
        key = self._reader.form.key
        if any(file.form_key == key for file in self._files):
            for file in self._files:
                if not file.named and file.form_key and file.form_key != key:
                    detail = (
                        f"It is an instance of the form {quoted(file.form_key)}. Submit it to that form or, "
                        f"if it belongs to {quoted(key)} anyway, name the file itself."
                    )
                    file.records, file.faults = [], [Unreadable(str(file.path), detail)]

    def check_tables(self, checker: Batcher) -> None:
        """Has the server check the tables' rows before any is stored, since only it can check the ids of lookups."""
        if not any(question.model for question in self._reader.form.reading_order):
            return
        for file in (file for file in self._files if file.is_table):
            results = checker.send(map(self._entry, file.records))
            # A key that is taken is no fault of the table. That row alone is refused, when it is sent.
            faults = [(entry, result) for entry, result in results if result.get("status") not in (None, "409")]
            for entry, result in faults:
                self._summary.refuse(entry.place, result["detail"].removeprefix("answers."))
            if faults:
                note(f"No row of {file.path} is sent.")
                file.records = []

    def __len__(self) -> int:
        return sum(len(file.records) for file in self._files)

    def __iter__(self) -> Iterator[Entry]:
        return map(self._entry, _edits_after_originals([record for file in self._files for record in file.records]))

    def _entry(self, record: _Spooled) -> Entry:
        self._spool.seek(record.start)
        return _decoder.decode(self._spool.read(record.size))


def _files_in(paths: Iterable[Path]) -> list[_File]:
    files = []
    for path in paths:
        if not path.exists():
            raise NotFound(f"There is no file or folder {quoted(str(path))}. Nothing was sent.")
        if not path.is_dir():
            files.append(_File(path, named=True))
            continue
        found = [
            each
            for each in path.rglob("*")
            if each.suffix.lower() in _RECORD_SUFFIXES
            and each.is_file()
            and not any(name.startswith(_NOT_THE_USERS) for name in each.relative_to(path).parts)
        ]
        if not found:
            raise BadContent(f"The folder {quoted(str(path))} holds no XML, JSON, CSV or xlsx file. Nothing was sent.")
        files += [_File(each, named=False) for each in sorted(found, key=_natural_sort_key)]
    return files


def _natural_sort_key(path: Path) -> list[list[str | int]]:
    """A sort key for paths that compares numbers by value, so that 2.xml comes before 10.xml."""
    pieces = (re.split(r"([0-9]+)", name) for name in path.parts)
    return [[int(piece) if index % 2 else piece for index, piece in enumerate(name)] for name in pieces]


def _edits_after_originals(records: list[_Spooled]) -> Iterator[_Spooled]:
    """Keeps the order of the records, except that an edit comes after the record that it replaces."""
    to_come = {record.instance_id for record in records} - {None}
    waiting: defaultdict[str | None, list[_Spooled]] = defaultdict(list)
    for record in records:
        if record.deprecated_id in to_come and record.deprecated_id != record.instance_id:
            waiting[record.deprecated_id].append(record)
            continue
        ready = [record]
        for each in ready:
            yield each
            to_come.discard(each.instance_id)
            ready += waiting.pop(each.instance_id, ())
    for ring in waiting.values():  # records that claim to replace each other
        yield from ring
