"""One submission as a folder: its files under plain names, and a payload that gives those names."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from formrelay.base.limits import Limits
from formrelay.forms.answers import Answers, File, Revision, in_form_order
from formrelay.forms.model import Form, Question, question_at
from formrelay.forms.selection import select
from formrelay.payloads.links import Links
from formrelay.payloads.options import PayloadOptions
from formrelay.payloads.sender import payload_pieces

# What some file system or protocol refuses, or reads as the end of a name or a command.
_UNSAFE = re.compile(r'[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff/\\:*?"<>|]')
_DEVICE = re.compile(r"(con|prn|aux|nul|com[0-9]|lpt[0-9])(?=\.|$)", re.IGNORECASE)  # on Windows
_EXTENSION = re.compile(r"(?<=.)\.[A-Za-z0-9]{1,16}\Z")
_LONGEST_BYTES = 200  # file systems take 255, and a number, an extension and ".part" may follow


class FolderLayout(Struct, frozen=True):
    files: dict[str, File]  # by name, in form order. Each has an `id`
    payload_name: str
    payload: Iterator[bytes]  # no work is done until it is read


def lay_out(revision: Revision, event: str, options: PayloadOptions, links: Links, limits: Limits) -> FolderLayout:
    """The content of a submission's folder. A file that formrelay does not hold is left out, and keeps its link."""
    revision = select(revision, options.only)
    names = _Names(f"submission.{options.format}")
    named = replace(revision, answers=names.give(revision.form, revision.answers, ""))
    return FolderLayout(names.files, names.payload, payload_pieces(named, event, options, _NamesAsLinks(links), limits))


def safe_name(text: str) -> str:
    """Any text as the name of one file or folder that is not hidden, and that all common file systems take."""
    name = _UNSAFE.sub("_", unicodedata.normalize("NFC", text[: 4 * _LONGEST_BYTES]))
    name = name.encode()[:_LONGEST_BYTES].decode(errors="ignore").strip()
    name = re.sub(r"^[.~]|\.$", "_", name)  # some FTP servers read a first "~" as a home folder
    return f"_{name}" if not name or _DEVICE.match(name) else name


class _Names:
    """Names the files of one submission. No two names differ only in case, since some servers ignore it."""

    def __init__(self, payload: str) -> None:
        self.payload = payload
        self.files: dict[str, File] = {}
        self._uses = {payload: 1}

    def give(self, level: Form | Question, answers: Answers, prefix: str) -> Answers:
        """The answers, with each held file's name in place of its id."""
        named = dict(answers)
        for key in in_form_order(answers, level.question_positions):
            question, value = question_at(level, key), answers[key]
            if question.type == "REPEAT":
                named[key] = [self.give(question, entry, f"{prefix}{key}-{n}-") for n, entry in enumerate(value, 1)]
            elif question.type == "FILE_UPLOAD":
                stems = [f"{prefix}{key}-{n}" for n in range(1, len(value) + 1)] if len(value) > 1 else [prefix + key]
                named[key] = [self._file(stem, file) for stem, file in zip(stems, value, strict=False)]
        return named

    def _file(self, stem: str, file: File) -> Any:
        if "id" not in file:
            return file
        stem, extension = safe_name(stem), "".join(_EXTENSION.findall(file["name"]))
        name = stem + extension
        first = name.casefold()
        while name.casefold() in self._uses:
            self._uses[first] += 1
            name = f"{stem}_{self._uses[first]}{extension}"
        self._uses[name.casefold()] = 1
        self.files[name] = file
        return {**file, "id": name}


class _NamesAsLinks(Struct, frozen=True):
    """Links for answers whose files have their names as ids."""

    signed: Links

    def file(self, file_id: str) -> str:
        return file_id

    def report(self) -> str:
        return self.signed.report()

    def report_pdf(self) -> str:
        return self.signed.report_pdf()
