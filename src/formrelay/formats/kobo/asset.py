"""Reads a Kobo asset, or one version of it.

Its questions are read from its rows and not through pyxform, which refuses some forms that Kobo has deployed.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from formrelay.base.errors import BadContent, quoted
from formrelay.base.exact_json import optional_text
from formrelay.base.limits import Limits
from formrelay.formats.kobo.sheets import heading, languages_of, rows_of, settings_of
from formrelay.formats.xforms.choices import ChoiceFiles, Row, distinct_options, select_question
from formrelay.formats.xforms.kobo_groups import expand_groups, row_type
from formrelay.formats.xforms.paths import is_metadata, with_keys
from formrelay.formats.xforms.texts import choose_language
from formrelay.formats.xforms.xform import box_question, encrypted
from formrelay.formats.xforms.xlsform import Sheets
from formrelay.forms.model import Form, Option, Question
from formrelay.forms.uploads import Upload
from formrelay.forms.values import read_weight

VALIDATION_STATUS = "_validation_status"

_SELECTS = {"select_one": "select1", "select_multiple": "select", "rank": "rank"}
_FILES = {"image", "photo", "audio", "video", "file", "background-audio", "osm"}
_NO_ANSWER = {"", "audit", "xml-external", "csv-external"}


def is_asset(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("content"), dict) and "survey" in document["content"]


def read_asset(
    asset: dict[str, Any], *, fallback_key: str, language: str | None, media: Sequence[Upload], limits: Limits
) -> Form:
    content = asset["content"]
    settings = settings_of(content)
    if settings.get("public_key") or asset.get("deployment__encrypted") is True:
        raise encrypted("its settings have a public_key")
    languages = languages_of(content)
    wanted = choose_language(language, [each for each in languages if each]) if language else None
    preferred = [each for each in (wanted, settings.get("default_language")) if each]
    choices = rows_of(content, "choices")
    reader = _Reader([*preferred, *languages, None], choices, ChoiceFiles(media, limits), limits)
    questions = tuple(reader.questions(iter(expand_groups(rows_of(content, "survey"), choices)), ""))
    if not questions:
        raise BadContent("The Kobo asset has no questions in content.survey.")
    status = Question(VALIDATION_STATUS, "SINGLE_LINE", "Validation status", path=VALIDATION_STATUS)
    key, version = optional_text(asset.get("uid"), "uid"), optional_text(asset.get("version_id"), "version_id")
    if of_asset := re.search(r"/assets/(\w+)/versions/", str(asset.get("url"))):
        key, version = of_asset[1], key
    key = key or fallback_key
    return Form(
        key=key,
        name=optional_text(asset.get("name"), "name") or settings.get("form_title") or key,
        questions=with_keys((*questions, status), {VALIDATION_STATUS: VALIDATION_STATUS}),
        source="kobo",
        source_version=version,
        display_only=tuple(reader.display_only),
        username_paths=tuple(reader.paths_by_type["username"]),
        device_id_paths=tuple(reader.paths_by_type["deviceid"]),
    )


def asset_sheets(asset: dict[str, Any], form: Form) -> Sheets:
    """The asset as the XLSForm that phones are served."""
    content = asset["content"]
    settings = {name: text for name, text in settings_of(content).items() if name in ("style", "instance_name")}
    settings |= {"form_title": form.name, "form_id": form.key, "allow_choice_duplicates": "yes"}
    if form.source_version:
        settings["version"] = form.source_version
    if language := languages_of(content)[0]:
        settings["default_language"] = language
    return {"survey": rows_of(content, "survey"), "choices": rows_of(content, "choices"), "settings": [settings]}


class _Reader:
    def __init__(self, languages: list[str | None], choices: list[Row], files: ChoiceFiles, limits: Limits) -> None:
        self.display_only: list[str] = []
        self.paths_by_type: defaultdict[str, list[str]] = defaultdict(list)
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

    def questions(self, rows: Iterator[Row], prefix: str) -> Iterator[Question]:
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
            if kind.startswith("begin_"):
                inner = tuple(self.questions(rows, path + "/"))
                if kind != "begin_repeat":
                    yield from inner
                elif inner:
                    yield Question(path, "REPEAT", self._text(row), questions=inner, path=path)
            elif kind == "note" and "calculation" not in row:
                self.display_only.append(path)
            elif not is_metadata(path):
                yield self._question(row, path, kind, words)
                if "or_other" in words:
                    yield Question(path, "SINGLE_LINE", "Specify other.", path=f"{path}_other")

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
            return () if "search(" in row.get("appearance", "") else self._lists.get(source, ())
        columns = {"value": "id", "label": "title"} if source.endswith(".geojson") else {}
        columns |= dict(re.findall(r"(\w+)\s*=\s*([\w.-]+)", row.get("parameters", "")))
        value, label = columns.get("value", "name"), columns.get("label", "label")
        listed = self._files.rows(source, value)
        return distinct_options(Option(each.get(value, ""), self._text(each, label, value)) for each in listed)
