"""Reads questions directly from the rows of a survey sheet, for forms that pyxform may refuse to compile."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from formrelay.base.errors import BadContent, quoted
from formrelay.base.limits import Limits
from formrelay.formats.xforms.choices import SEARCH, ChoiceFiles, Row, distinct_options, select_question
from formrelay.formats.xforms.kobo_groups import row_type
from formrelay.formats.xforms.paths import is_metadata, name_in
from formrelay.formats.xforms.xform import box_question
from formrelay.forms.groups import add_group
from formrelay.forms.instance_name import REFERENCE
from formrelay.forms.model import Group, Option, Question
from formrelay.forms.values import read_weight

_SELECTS = {"select_one": "select1", "select_multiple": "select", "rank": "rank"}
_FILES = {"image", "photo", "audio", "video", "file", "background-audio", "osm"}
_NO_ANSWER = {"", "audit", "xml-external", "csv-external"}


def heading(column: str, language: str | None) -> str:
    return column if language is None else f"{column}::{language}"


class RowReader:
    """Takes rows with the standard headings and types. `languages` has the most wanted first."""

    def __init__(self, languages: Sequence[str | None], choices: list[Row], files: ChoiceFiles, limits: Limits) -> None:
        self.display_only: list[str] = []
        self.paths_by_type: defaultdict[str, list[str]] = defaultdict(list)
        self.groups: list[Group] = []
        self._languages = languages
        self._files = files
        self._limits = limits
        lists: dict[str, list[Option]] = {}
        for index, row in enumerate(choices):
            weight = read_weight(row["weight"], f"content.choices[{index}].weight") if "weight" in row else None
            lists.setdefault(row.get("list_name", ""), []).append(Option(row.get("name", ""), self._text(row), weight))
        self._lists = {name: distinct_options(options) for name, options in lists.items()}

    def _text(self, row: Row, column: str = "label", fallback: str = "name") -> str:
        texts = (row.get(heading(column, language)) for language in self._languages)
        return next(filter(None, texts), row.get(fallback, ""))

    def questions(self, rows: Iterator[Row], prefix: str = "", group: int | None = None) -> Iterator[Question]:
        """Read questions from `rows`, up to the end of the group whose path is `prefix`."""
        self._limits.check("nesting", prefix.count("/"), "The nesting of groups")
        for row in rows:
            kind, *words = row_type(row).split() or [""]
            if kind.startswith("end_"):
                if prefix:
                    return
                raise BadContent(f"content.survey has an {kind} with no matching begin row.")
            if kind in _NO_ANSWER or row.get("disabled") in ("true", "yes"):
                continue
            if "name" not in row and kind != "note":
                raise BadContent(f"content.survey: the {kind} labelled {quoted(self._text(row))} has no name.")
            path = prefix + row.get("name", "")
            self.paths_by_type[kind].append(path)
            if kind == "begin_repeat":
                if inner := tuple(self.questions(rows, path + "/")):
                    yield Question(path, "REPEAT", self._text(row), questions=inner, path=path, group=group)
            elif kind.startswith("begin_"):
                yield from self.questions(rows, path + "/", add_group(self.groups, self._text(row, fallback=""), group))
            elif kind == "note" and "calculation" not in row:
                self.display_only.append(path)
            elif not is_metadata(path):
                yield replace(self._question(row, path, kind, words), group=group)
                if "or_other" in words:
                    yield Question(path, "SINGLE_LINE", "Specify other.", path=f"{path}_other", group=group)

    def with_paths(self, formula: str) -> str:
        """A formula of the rows that were read, with `${path}` for each `${name}`."""
        paths = {name_in(path): path for paths in self.paths_by_type.values() for path in paths}
        return REFERENCE.sub(lambda found: "${" + paths.get(found[1], found[1]) + "}", formula)

    def _question(self, row: Row, path: str, kind: str, words: list[str]) -> Question:
        text, appearance = self._text(row), row.get("appearance", "")
        if (control := _SELECTS.get(kind.removesuffix("_from_file"))) and words:
            options = self._options(row, words[0], from_file=kind.endswith("_from_file"))
            if options and "or_other" in words and all(option.key != "other" for option in options):
                options = (*options, Option("other", "Other"))
            return select_question(path, text, control, appearance, options)
        if kind in _FILES:
            return Question(path, "FILE_UPLOAD", text, path=path)
        return box_question(path, text, kind, appearance)

    def _options(self, row: Row, source: str, *, from_file: bool) -> tuple[Option, ...]:
        if not from_file:
            listed = self._lists.get(source, ())
            search = SEARCH.search(row.get("appearance", ""))
            return self._files.searched(search[1] + ".csv", listed) if search else listed
        columns = {"value": "id", "label": "title"} if source.endswith(".geojson") else {}
        columns |= dict(re.findall(r"(\w+)\s*=\s*([\w.-]+)", row.get("parameters", "")))
        value, label = columns.get("value", "name"), columns.get("label", "label")
        rows = self._files.rows(source, value)
        return distinct_options(Option(each.get(value, ""), self._text(each, label, value)) for each in rows)
