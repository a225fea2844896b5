"""Reads a form file of any kind. The kind is told by the content, since names and extensions are often wrong."""

from collections.abc import Sequence

from msgspec import Struct

from formrelay import exact_json
from formrelay.forms.definition import read_form
from formrelay.forms.model import Form
from formrelay.forms.rules import check_form
from formrelay.forms.uploads import Upload
from formrelay.limits import Limits
from formrelay.sources.question_keys import keep_keys

__all__ = ["FormFile", "keep_keys", "read_form_file"]


class FormFile(Struct, frozen=True):
    form: Form  # checked, and not numbered yet
    xform: bytes | None = None  # what a phone is served


def read_form_file(
    data: bytes, *, filename: str | None, key: str | None, language: str | None, media: Sequence[Upload], limits: Limits
) -> FormFile:
    limits.check("file_bytes", len(data), "The form file")
    document = exact_json.decode(data, limits)
    form = read_form({**document, "key": key} if key and isinstance(document, dict) else document)
    check_form(form, limits)
    return FormFile(form)
