"""Recognises and reads a form file of any tool, by its content, since names and extensions are often wrong."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PureWindowsPath
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from formrelay.base import exact_json
from formrelay.base.errors import BadContent, FormrelayError, quoted
from formrelay.base.limits import Limits
from formrelay.formats.kobo.asset import asset_sheets, is_asset, read_asset
from formrelay.formats.spreadsheets.workbook import XLS_SIGNATURE, ZIP_SIGNATURE, Workbook
from formrelay.formats.surveyjs import is_survey, read_survey
from formrelay.formats.surveyjs.keys import with_unique_keys
from formrelay.formats.xforms import paths
from formrelay.formats.xforms.dialects import read_rows
from formrelay.formats.xforms.instance import is_blank_form
from formrelay.formats.xforms.itemsets import ITEMSETS_FILE
from formrelay.formats.xforms.phones import for_phones, needed_media, phone_problems
from formrelay.formats.xforms.sheets import read_sheets
from formrelay.formats.xforms.xform import read_xform
from formrelay.formats.xforms.xlsform import Converted, convert
from formrelay.formats.xforms.xml_input import parse_xml
from formrelay.forms.definition import check_part_counts, read_form
from formrelay.forms.model import Form
from formrelay.forms.rules import check_form
from formrelay.forms.uploads import Upload

__all__ = [
    "ITEMSETS_FILE",
    "FormFile",
    "form_and_media",
    "is_form_document",
    "is_xlsform",
    "keep_keys",
    "read_form_file",
    "refuse_wrapped_document",
]

_BEFORE_TEXT = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"  # byte-order marks and white space
_WRAPPED = re.compile(rb'(?:(?://|/\*|#|```)[^\n]*+\s++)+(?:\[\s*)?(?:\{\s*"|<[?a-z])')


class FormFile(Struct, frozen=True):
    form: Form  # checked, and not numbered yet
    xform: bytes | None = None  # what a phone is served
    itemsets: bytes | None = None  # from an `external_choices` sheet; a phone needs it as the media file ITEMSETS_FILE
    phone_problems: tuple[str, ...] = ()  # why an XLSForm, an XForm or an asset has no `xform`, each with its place
    needed_media: tuple[str, ...] = ()


def first_character(data: bytes) -> bytes:
    """The first visible character of a file, which distinguishes XML from JSON in any of their encodings."""
    return data.lstrip(_BEFORE_TEXT)[:1]


def refuse_wrapped_document(start: bytes) -> None:
    """Refuse JSON or XML below a comment or a code fence, which would be read as another kind of file."""
    if _WRAPPED.match(start.lstrip(_BEFORE_TEXT)[:4096]):
        raise BadContent("The file starts with a comment or a code fence, which JSON and XML do not allow. Remove it.")


def keep_keys(form: Form, previous: Form | None) -> Form:
    """Give each question the key that it had in the previous version."""
    if previous and form.source == previous.source == "surveyjs":
        return replace(form, questions=with_unique_keys(form.questions, previous.questions))
    return paths.keep_keys(form, previous)


def read_form_file(
    data: bytes, *, filename: str | None, key: str | None, language: str | None, media: Sequence[Upload], limits: Limits
) -> FormFile:
    limits.check("file_bytes", len(data), "The form file")
    key = key if key and key.strip() else None
    reader = _Reader(key, key or PureWindowsPath(filename or "").stem, language or None, media, limits)
    if data.startswith((ZIP_SIGNATURE, XLS_SIGNATURE)):
        return reader.xlsform(data)
    match first_character(data):
        case b"<":
            return reader.xform(data)
        case b"{" | b"[":
            check_part_counts(data, limits)
            return reader.json(exact_json.decode(data, limits))
        case b"":
            raise BadContent("The form file is empty.")
    refuse_wrapped_document(data)
    raise BadContent(
        "This file is not a form. Send an XLSForm (.xlsx or .xls), an XForm, "
        "or the JSON of a formrelay form, a Kobo asset or a SurveyJS survey."
    )


class _Reader(Struct, frozen=True):
    key: str | None  # overrides the file's
    fallback_key: str  # for a file that has none
    language: str | None
    media: Sequence[Upload]
    limits: Limits

    def xlsform(self, data: bytes) -> FormFile:
        sheets = read_sheets(data, self.limits)
        converted = convert(sheets, self.fallback_key, self.limits)
        if converted.xform is None:
            return _offered(self._checked(read_rows(sheets, **self._options())), converted)
        made = [Upload.of(ITEMSETS_FILE, "text/csv", converted.itemsets)] if converted.itemsets else []
        options = replace(self, media=[*self.media, *made])._options()
        return _offered(self._checked(read_xform(converted.xform, notes=converted.notes, **options)), converted)

    def xform(self, data: bytes) -> FormFile:
        root = parse_xml(data, self.limits)
        form = self._checked(read_xform(root, **self._options()))
        problems = tuple(each.by_line() for each in sorted(phone_problems(root), key=lambda each: each.line or 0))
        return _offered(form, Converted(root, frozenset(), None, problems, tuple(needed_media(root))))

    def json(self, document: Any) -> FormFile:
        if is_asset(document):
            form = self._checked(read_asset(document, **self._options()))
            return _offered(form, convert(asset_sheets(document, form), form.key, self.limits))
        if is_survey(document):
            survey = read_survey(document, key=self.fallback_key, language=self.language, limits=self.limits)
            return FormFile(self._checked(survey))
        if self.key and isinstance(document, dict):
            document = document | {"key": self.key}
        return FormFile(self._checked(read_form(document)))

    def _options(self) -> dict[str, Any]:
        return {
            "fallback_key": self.fallback_key,
            "language": self.language,
            "media": self.media,
            "limits": self.limits,
        }

    def _checked(self, form: Form) -> Form:
        form = replace(form, key=self.key or form.key)
        if not form.key.strip():
            raise BadContent("The form has no id of its own, and its file has no name. Give it a key.")
        check_form(form, self.limits)
        return form


def _offered(form: Form, converted: Converted) -> FormFile:
    xform = None if converted.xform is None or converted.problems else for_phones(converted.xform, form.key)
    return FormFile(form, xform, converted.itemsets, converted.problems, converted.needed_media)


def form_and_media(uploads: Sequence[Upload], limits: Limits) -> tuple[Upload, list[Upload]]:
    """Split uploads into the form and its media. If none looks like a form, the first is read as one."""
    distinct: dict[str, Upload] = {}
    for upload in uploads:
        name = PureWindowsPath(upload.name).name
        if distinct.setdefault(name, upload).digest != upload.digest:
            raise BadContent(f"Two different files are called {quoted(name)}, and a phone keeps only one. Rename one.")
    files = list(distinct.values())
    forms = [file for file in files if len(files) > 1 and _is_form(file, limits)]
    if len(forms) > 1:
        raise BadContent(f"{quoted(forms[0].name)} and {quoted(forms[1].name)} are both forms. Publish one at a time.")
    form = (forms or files)[0]
    return form, [file for file in files if file is not form]


def is_form_document(document: Any) -> bool:
    own = isinstance(document, dict) and "key" in document and isinstance(document.get("questions"), list)
    return own or is_asset(document) or is_survey(document)


def is_xlsform(data: bytes, limits: Limits) -> bool:
    with suppress(FormrelayError):
        if data.startswith(XLS_SIGNATURE):
            return "survey" in map(str.lower, read_sheets(data, limits)["sheet_names"])
        if data.startswith(ZIP_SIGNATURE):
            workbook = Workbook(data, limits)
            for sheet in (name for name in workbook.sheets if name.strip().lower() == "survey"):
                _, headings = next(workbook.rows(sheet), (0, []))
                return {"type", "name"} <= {heading.strip().lower() for heading in headings}
    return False


def _is_form(file: Upload, limits: Limits) -> bool:
    if file.size > limits.file_bytes:
        return False
    data = file.read()
    with suppress(FormrelayError):
        match first_character(data):
            case b"<":
                return is_blank_form(parse_xml(data, limits))
            case b"{":
                return is_form_document(exact_json.decode(data, limits))
    return is_xlsform(data, limits)
