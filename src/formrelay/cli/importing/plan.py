"""Reads all files and folders before anything is sent, and decides which of their records to send."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from formrelay.base.errors import BadContent, NotFound, TooLarge, quoted
from formrelay.cli.importing.batches import Batcher, Summary
from formrelay.cli.importing.exports import NOT_THE_USERS
from formrelay.cli.importing.inputs import InputReader, NoRecords, Unreadable
from formrelay.cli.importing.spool import Spool
from formrelay.cli.output import note

_RECORD_SUFFIXES = {".xml", ".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".xlsx", ".xls"}


class _File(Struct):
    number: int
    path: Path
    named: bool  # on the command line, and not only found in a folder
    has_instance_ids: bool = False
    faults: list[Unreadable] = []
    form_key: str | None = None
    is_table: bool = False


class Plan:
    """Fills a spool with the records of an import."""

    def __init__(self, reader: InputReader, spool: Spool, summary: Summary) -> None:
        self._reader = reader
        self._spool = spool
        self._summary = summary
        self._files: list[_File] = []
        self._attachments: set[Path] = set()

    def read(self, paths: Sequence[Path], advance: Callable[[int], None]) -> None:
        self._files = [_File(number, *found) for number, found in enumerate(_files_in(paths))]
        self._reader.further_files.given = [file.path for file in self._files if file.path.suffix.lower() == ".csv"]
        for file in self._files:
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
                self._refuse(file, detail)
        for file in filter(self._is_part_of_another, self._files):
            self._drop(file)
        self._refuse_other_forms()
        for fault in (fault for file in self._files for fault in file.faults):
            self._summary.refuse(fault.place, fault.detail)
        if len((pages := self._reader.saved_pages).ids) < pages.count:
            note(
                f"The saved pages hold {len(pages.ids):,} of Kobo's {pages.count:,} records. "
                "Submit the other pages too, or use: formrelay pull kobo"
            )

    def _read(self, file: _File, advance: Callable[[int], None]) -> None:
        is_empty = True
        for entry in self._reader.read(file.path):
            advance(1)
            is_empty = False
            if isinstance(entry, Unreadable):
                file.faults.append(entry)
                continue
            self._spool.add(file.number, entry)
            file.form_key, file.is_table = entry.form_key, entry.kind == "row"
            file.has_instance_ids |= entry.instance_id is not None
            self._attachments.update(each for each in entry.files if each.suffix.lower() in _RECORD_SUFFIXES)
        if file.named and is_empty:
            note(f"{file.path} holds no records.")

    def _drop(self, file: _File) -> None:
        self._spool.drop(file.number)
        self._reader.findings.pop(file.path, None)
        file.faults, file.is_table = [], False

    def _refuse(self, file: _File, detail: str) -> None:
        self._drop(file)
        file.faults = [Unreadable(str(file.path), detail)]

    def _is_part_of_another(self, file: _File) -> bool:
        is_attachment = file.path in self._attachments and not file.has_instance_ids
        return is_attachment or file.path in self._reader.further_files.used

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
                    self._refuse(file, detail)

    def check_tables(self, checker: Batcher) -> None:
        """Has the server check the tables' rows before any is stored, since only it can check the ids of lookups."""
        if not any(question.model for question in self._reader.form.reading_order):
            return
        for file in (file for file in self._files if file.is_table):
            results = checker.send(self._spool.of_file(file.number))
            # A key that is taken is no fault of the table. That row alone is refused, when it is sent.
            faults = [(entry, result) for entry, result in results if result.get("status") not in (None, "409")]
            for entry, result in faults:
                self._summary.refuse(entry.place, result["detail"].removeprefix("answers."))
            if faults:
                note(f"No row of {file.path} is sent.")
                self._drop(file)


def _files_in(paths: Iterable[Path]) -> list[tuple[Path, bool]]:
    """Each file, and whether it was named."""
    files = []
    for path in paths:
        if not path.exists():
            raise NotFound(f"There is no file or folder {quoted(str(path))}. Nothing was sent.")
        if not path.is_dir():
            files.append((path, True))
            continue
        found = [
            each
            for each in path.rglob("*")
            if each.suffix.lower() in _RECORD_SUFFIXES
            and each.is_file()
            and not any(name.startswith(NOT_THE_USERS) for name in each.relative_to(path).parts)
        ]
        if not found:
            raise BadContent(f"The folder {quoted(str(path))} holds no XML, JSON, CSV or xlsx file. Nothing was sent.")
        files += [(each, False) for each in sorted(found, key=_natural_sort_key)]
    return files


def _natural_sort_key(path: Path) -> list[list[str | int]]:
    """A sort key for paths that compares numbers by value, so that 2.xml comes before 10.xml."""
    pieces = (re.split(r"([0-9]+)", name) for name in path.parts)
    return [[int(piece) if index % 2 else piece for index, piece in enumerate(name)] for name in pieces]
