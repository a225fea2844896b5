"""Choices of a select, from lists or from media (CSV, XML or GeoJSON), and the question that offers them."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import PureWindowsPath

from formrelay.base import exact_json
from formrelay.base.errors import BadContent, quoted
from formrelay.base.limits import Limits
from formrelay.formats.xforms.xml_input import Element, attribute, local_name, parse_xml
from formrelay.forms.model import Option, Question, QuestionType
from formrelay.forms.uploads import Upload

_TYPES: dict[str, tuple[QuestionType, QuestionType]] = {  # plain, and with the appearance `minimal`
    "select1": ("PICK_ONE", "DROPDOWN"),
    "select": ("CHECKBOX", "LISTBOX"),
    "rank": ("RANKING", "RANKING"),
}
SELECT_CONTROLS = frozenset(_TYPES)
SEARCH = re.compile(r"""search\(\s*['"]([^'"]+?)(?:\.csv)?['"]""")


def distinct_options(listed: Iterable[Option]) -> tuple[Option, ...]:
    """One option for each key. A cascading list may repeat a key; what its rows agree on is kept."""
    options: dict[str, Option] = {}
    for option in listed:
        if option.key and (first := options.setdefault(option.key, option)) != option:
            text = option.text if option.text == first.text else option.key
            options[option.key] = Option(option.key, text, option.weight if option.weight == first.weight else None)
    return tuple(options.values())


def select_question(path: str, text: str, control: str, appearance: str, options: tuple[Option, ...]) -> Question:
    """A select as a question. It is a text box if its choices are unknown, as when their file is missing."""
    if not options:
        return Question(path, "SINGLE_LINE", text, path=path)
    return Question(path, _TYPES[control]["minimal" in appearance.lower().split()], text, options, path=path)


Row = dict[str, str]


class ChoiceFiles:
    def __init__(self, media: Sequence[Upload], limits: Limits) -> None:
        self._media = {PureWindowsPath(upload.name).name: upload for upload in media}
        self._limits = limits
        self._rows: dict[str, list[Row]] = {}

    def rows(self, name: str, value_column: str = "") -> list[Row]:
        """The rows of the media file with this name, or none if it was not uploaded."""
        if name not in self._rows:
            self._rows[name] = self._read(name) if name in self._media else []
        rows = self._rows[name]
        if rows and value_column and not any(value_column in row for row in rows):
            raise BadContent(
                f"{name}: the form takes its choices from the column {quoted(value_column)}, but the file has "
                f"{', '.join(map(quoted, list(rows[0])[:10]))}. Name the columns in its first row, with commas between."
            )
        return rows

    def searched(self, name: str, items: tuple[Option, ...], language: str = "") -> tuple[Option, ...]:
        """The options of a `search()` select. An item names the file's columns, unless it is a number."""
        rows = self.rows(name)
        options = []
        for item in items if rows else ():
            if item.key.lstrip("-").isdigit():
                options.append(item)
                continue
            label = item.text.partition(",")[0].strip()
            for row in rows:
                key = row.get(item.key, "")
                options.append(Option(key, row.get(f"{label}::{language}") or row.get(label) or key))
        return distinct_options(options)

    def _read(self, name: str) -> list[Row]:
        upload = self._media[name]
        self._limits.check("file_bytes", upload.size, f"The file {quoted(name)}")
        try:
            match PureWindowsPath(name).suffix.lower():
                case ".xml":
                    return [row_of(item) for item in parse_xml(upload.read(), self._limits).iterfind("*")]
                case ".geojson":
                    return self._features(upload.read())
            return _csv_rows(upload.read())
        except BadContent as error:
            raise BadContent(f"{name}: {error}") from None

    def _features(self, data: bytes) -> list[Row]:
        collection = exact_json.expect_object(exact_json.decode(data, self._limits), "The GeoJSON")
        rows = []
        for index, item in enumerate(exact_json.expect_list(collection.get("features"), "features")):
            feature = exact_json.expect_object(item, f"features[{index}]")
            members = exact_json.expect_object(feature.get("properties") or {}, f"features[{index}].properties")
            pairs = (*members.items(), ("id", feature.get("id")))
            rows.append({name: str(value) for name, value in pairs if isinstance(value, str)})
        return rows


def row_of(item: Element) -> Row:
    row = {"@" + name.rpartition("}")[2]: value for name, value in item.items()} | {".": (item.text or "").strip()}
    for cell in item:
        name = local_name(cell)
        row.setdefault(name, (cell.text or "").strip())
        if language := attribute(cell, "lang"):
            row[f"{name}::{language}"] = (cell.text or "").strip()
    return row


def _csv_rows(data: bytes) -> list[Row]:
    try:
        text = data.decode("utf-8-sig")
        # Collect takes commas and semicolons, and the phone is served the same file.
        header = text.partition("\n")[0]
        lines = csv.reader(io.StringIO(text, newline=""), delimiter=max(",;", key=header.count))
        names = [name.strip() for name in next(lines, [])]
        return [dict(zip(names, map(str.strip, line), strict=False)) for line in lines if any(line)]
    except UnicodeDecodeError:
        raise BadContent("This is not UTF-8, which phones need. Save it as CSV UTF-8.") from None
    except csv.Error as error:
        raise BadContent(f"This is not CSV: {error}.") from None
