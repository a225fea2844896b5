"""Converts the content of a Kobo asset back into the sheets of an XLSForm."""

import re
from typing import Any

from formrelay.base.exact_json import expect_list, expect_object
from formrelay.formats.xforms.choices import Row
from formrelay.formats.xforms.rows import heading

_NAMES = ("$autoname", "$autovalue")  # what Kobo deploys a question or a choice as; `name` may be missing
_IN_TYPE = ("select_from_list_name", "file", "_or_other")
_OLD_TYPES = {
    r"^(select one( from)?|select1)\b": "select_one",
    r"^select (all that apply( from)?|multiple)\b": "select_multiple",
    r"(?<=[ _])(lgroup|looped[ _]group)$": "repeat",
}


def languages_of(content: dict[str, Any]) -> list[str | None]:
    """An asset's languages, the default first. None stands for texts in no named language."""
    listed = expect_list(content.get("translations") or [None], "content.translations")
    languages = [str(language) if language else None for language in listed]
    if languages == [None]:  # older assets keep a column for each language
        columns = (column for row in _listed(content, "survey") for column in row)
        languages += dict.fromkeys(column.removeprefix("label::") for column in columns if column.startswith("label::"))
    return languages


def rows_of(content: dict[str, Any], sheet: str) -> list[Row]:
    languages = languages_of(content)
    return [_row(members, languages) for members in _listed(content, sheet)]


def _listed(content: dict[str, Any], sheet: str) -> list[dict[str, Any]]:
    rows = expect_list(content.get(sheet) or [], f"content.{sheet}")
    return [expect_object(row, f"content.{sheet}[{index}]") for index, row in enumerate(rows)]


def settings_of(content: dict[str, Any]) -> Row:
    settings = content.get("settings") or {}
    return _row(expect_object(settings[0] if isinstance(settings, list) else settings, "content.settings"), [None])


def _row(members: dict[str, Any], languages: list[str | None]) -> Row:
    row: Row = {}
    for column, value in members.items():
        if column.startswith("$") or column in ("tags", *_IN_TYPE):
            continue
        if isinstance(value, list):
            row |= {heading(column, language): _text(each) for language, each in zip(languages, value, strict=False)}
        else:
            row[column] = _text(value)
    for column in _NAMES:
        if name := _text(members.get(column)):
            row["name"] = name
    for old, new in _OLD_TYPES.items():
        row["type"] = re.sub(old, new, row.get("type", ""))
    if source := _text(members.get("select_from_list_name") or members.get("file")):
        other = members.get("_or_other") is True or row.get("type", "").endswith("_or_other")
        row["type"] = f"{row.get('type', '').removesuffix('_or_other')} {source}{' or_other' * other}"
    return {column: text for column, text in row.items() if text}


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return value.strip() if isinstance(value, str) else ""
