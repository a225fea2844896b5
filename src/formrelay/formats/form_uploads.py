"""Tells a form from other files: from its media, and from the answers that lie in the same folder."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import PureWindowsPath
from typing import Any

from formrelay.base import exact_json
from formrelay.base.errors import BadContent, FormrelayError, quoted
from formrelay.base.limits import Limits
from formrelay.formats.form_file import first_character
from formrelay.formats.instance import is_blank_form
from formrelay.formats.kobo import is_asset
from formrelay.formats.surveyjs import is_survey
from formrelay.formats.tables.workbook import XLS_SIGNATURE, ZIP_SIGNATURE, Workbook
from formrelay.formats.xforms.xlsform import read_sheets
from formrelay.formats.xml_input import parse_xml
from formrelay.forms.uploads import Upload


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
