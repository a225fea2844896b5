"""Reads an XLSForm that pyxform does not compile, such as those of CHT, SurveyCTO and Survey123.

Only what decides the questions counts here: types, names, groups and lists. A fault in those refuses the form, since
answers could not be read rightly. Logic is never run, so it cannot.
"""

import difflib
import re
from collections.abc import Iterator, Sequence

from formrelay.base.errors import BadContent, quoted, suggestion
from formrelay.base.limits import Limits
from formrelay.formats.xforms.choices import SEARCH, ChoiceFiles, Row
from formrelay.formats.xforms.kobo_groups import expand_groups
from formrelay.formats.xforms.paths import with_keys
from formrelay.formats.xforms.rows import RowReader
from formrelay.formats.xforms.sheets import NUMBER, Sheets, is_disabled, numbered, place, standard_heading
from formrelay.formats.xforms.texts import choose_language
from formrelay.formats.xforms.xform import no_questions
from formrelay.forms.instance_name import REFERENCE
from formrelay.forms.model import Form
from formrelay.forms.uploads import Upload

_OTHER_TOOLS_TYPES = {  # with the standard type whose answers are alike
    **dict.fromkeys(("text audit", "audio audit", "speed violations audit", "sensor_stream", "comments"), "file"),
    **dict.fromkeys(("speed violations count", "sensor_statistic"), "decimal"),
    **dict.fromkeys(("caseid", "calculate_here", "enumerator", "speed violations list", "tel"), "text"),
}
_COMMON_TYPES = (
    *("text", "integer", "decimal", "date", "time", "datetime", "note", "calculate", "geopoint", "geotrace"),
    *("geoshape", "image", "audio", "video", "barcode", "select_one", "select_multiple", "select_one_from_file"),
    *("select_multiple_from_file", "begin_group", "end_group", "begin_repeat", "end_repeat"),
)
_KEPT_TYPES = ("note", "audit", "xml-external", "csv-external", "username", "deviceid", "range", "background-audio")
_BRACKET = re.compile(r"(begin|end)[ _](group|repeat|lgroup|looped group)")
_SELECT = re.compile(
    r"(?i:(?P<kind>select[ _](?:one|multiple)[ _]from[ _]file|select_one_external|select[ _]one(?: from)?|select1"
    r"|select[ _]multiple|select all that apply(?: from)?|rank)) (?P<list>\S+)(?P<other> or[ _](?:specify )?other)?"
)
_NAME = re.compile(r"[^\W\d][^\x00-\x2c/;-@\[-^`{-\x7f\s]*")
_STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"")
_MOST_NAMED = 20


def read_rows(
    sheets: Sheets, *, fallback_key: str, language: str | None, media: Sequence[Upload], limits: Limits
) -> Form:
    settings = next(iter(_standard(sheets, "settings")), {})
    choices = _standard(sheets, "choices")
    external = [
        row | {"list_name": f"external:{row.get('list_name')}"} for row in _standard(sheets, "external_choices")
    ]
    survey = _Survey([*choices, *external])
    rows = list(survey.checked(expand_groups(_standard(sheets, "survey"), choices)))
    if faults := list(dict.fromkeys(survey.faults)):
        more = f"\nThere are {len(faults) - _MOST_NAMED:,} more." if len(faults) > _MOST_NAMED else ""
        raise BadContent("\n".join(faults[:_MOST_NAMED]) + more)
    languages = _languages([*rows, *choices], settings.get("default_language"), language)
    reader = RowReader(languages, [*choices, *external], ChoiceFiles(media, limits), limits)
    questions = tuple(reader.questions(iter(rows)))
    if not questions:
        raise no_questions()
    key = settings.get("form_id") or settings.get("id_string") or fallback_key
    return Form(
        key=key,
        name=settings.get("form_title") or settings.get("title") or key,
        questions=with_keys(questions, {}),
        instance_name=reader.with_paths(settings.get("instance_name", "")),
        groups=tuple(reader.groups),
        source="xform",
        source_version=settings.get("version"),
        display_only=tuple(reader.display_only),
        username_paths=tuple(reader.paths_by_type["username"]),
        device_id_paths=tuple(reader.paths_by_type["deviceid"]),
    )


def _standard(sheets: Sheets, name: str) -> list[Row]:
    """A sheet's rows under the standard headings, with their texts tidied as pyxform tidies them."""

    def tidy(text: str) -> str:
        return (re.sub(" {2,}", " ", text) if name == "survey" else text).translate(_STRAIGHT_QUOTES)

    def standard(row: Row) -> Row:
        # A heading that is spelled the standard way comes last, and wins over another that means the same.
        cells = sorted(row.items(), key=lambda each: each[0] == standard_heading(each[0]))
        return {standard_heading(heading): tidy(text) for heading, text in cells}

    return numbered([standard(row) for row in sheets.get(name) or ()])


def _languages(rows: list[Row], default: str | None, asked: str | None) -> list[str | None]:
    named = dict.fromkeys(each.removeprefix("label::") for row in rows for each in row if each.startswith("label::"))
    offered = [*named, *([default] if default and named and default not in named else [])]
    return [*filter(None, (asked and choose_language(asked, offered), default)), None, *named]


class _Survey:
    def __init__(self, choices: list[Row]) -> None:
        self.faults: list[str] = []
        self._lists: dict[str, list[Row]] = {}
        self._checked_lists: set[str] = set()
        for row in choices:
            self._lists.setdefault(row.get("list_name", ""), []).append(row)

    def checked(self, rows: list[Row]) -> Iterator[Row]:
        """The rows with standard types. What keeps one from being read is added to `faults`."""
        opened: list[Row] = []
        names: list[dict[str, Row]] = [{}]  # of the form, and of each open group
        for row in rows:
            if is_disabled(row) or not row.keys() & {"type", "name"}:
                continue
            row = row | {"type": self._type(row)}
            if row["type"].startswith("end_"):
                if opened and opened[-1]["type"].removeprefix("begin_") != row["type"].removeprefix("end_"):
                    self._fault(row, f"this {row['type']} meets the {opened[-1]['type']} of row {_number(opened[-1])}.")
                elif not opened:
                    self._fault(row, f"this {row['type']} has no begin row.")
                del opened[-1:], names[max(len(names) - 1, 1) :]
            elif row["type"] not in ("note", "audit", ""):
                self._check_name(row, names[-1])
            if row["type"].startswith("begin_"):
                opened.append(row)
                names.append({})
                count = row.get("repeat_count", "") if row["type"] == "begin_repeat" else ""
                name = f"{row.get('name')}_count"  # compilers add this question for a formula, and records have it
                if count and not REFERENCE.fullmatch(count) and name not in names[-2]:
                    yield {"type": "calculate", "name": name}
            yield row
        for row in opened:
            self._fault(row, f"this {row['type']} has no {row['type'].replace('begin', 'end')} row.")

    def _check_name(self, row: Row, siblings: dict[str, Row]) -> None:
        name = row.get("name", "")
        if not name:
            self._fault(row, "the row has no name. Give it one.")
        elif not _NAME.fullmatch(name):
            self._fault(row, "a name starts with a letter or _, and has only letters, digits, _, - and . in it.")
        elif siblings.setdefault(name, row) is not row:
            self._fault(row, f"row {_number(siblings[name])} has the same name, in the same group. Rename one.")

    def _type(self, row: Row) -> str:
        from pyxform.question_type_dictionary import QUESTION_TYPE_DICT

        written = row.get("type", "")
        kind = written.lower()
        if not kind:
            self._fault(row, 'the row has a name but no type. Give it one, such as "text", or remove the row.')
            return ""
        if bracket := _BRACKET.fullmatch(kind):
            return f"{bracket[1]}_{'group' if bracket[2] == 'group' else 'repeat'}"
        if select := _SELECT.fullmatch(written):
            return self._select(row, select)
        if kind in _KEPT_TYPES:
            return kind
        if other := _OTHER_TOOLS_TYPES.get(kind) or _OTHER_TOOLS_TYPES.get(kind.split()[0]):
            return other
        if known := QUESTION_TYPE_DICT.get(written) or QUESTION_TYPE_DICT.get(kind):
            answer: str = row.get("bind::type") or known.get("bind", {}).get("type") or "text"
            return "file" if answer == "binary" else answer
        # A type that is near a common one is mistyped, and its answers would be misread. Any other holds text.
        word = "_".join(kind.split()[: 2 if kind.startswith(("begin ", "end ", "select ")) else 1])
        if near := difflib.get_close_matches(word[:40], _COMMON_TYPES, 1, 0.75):
            needs_list = near[0].startswith("select") and near[0] == word
            advice = (
                f'Write one list\'s name after it: "{word} yes_no".' if needs_list else f'Did you mean "{near[0]}"?'
            )
            self._fault(row, f"there is no type {quoted(written)}. {advice}")
        return "text"

    def _select(self, row: Row, select: re.Match[str]) -> str:
        written, name = select["kind"].lower(), select["list"]
        several = "multiple" in written or "all" in written
        kind = "rank" if written == "rank" else "select_multiple" if several else "select_one"
        if name.endswith((".csv", ".xml", ".geojson")):
            kind += "_from_file"
        elif not name.startswith("${"):
            name = f"external:{name}" if "external" in written else name
            if name not in self._lists:
                sheet = "external_choices" if "external" in written else "choices"
                near = suggestion(select["list"], filter(None, self._lists))
                self._fault(row, f"the sheet {quoted(sheet)} has no list {quoted(select['list'])}.{near}")
            elif several and not SEARCH.search(row.get("appearance", "")) and name not in self._checked_lists:
                self._checked_lists.add(name)
                self._check_spaces(self._lists[name], row)
        return f"{kind} {name}{' or_other' if select['other'] else ''}"

    def _check_spaces(self, choices: list[Row], multiple: Row) -> None:
        for choice in choices:
            if " " in (name := choice.get("name", "")):
                self.faults.append(
                    f"{place('choices', _number(choice), name)}: the name has a space, but the select_multiple in row "
                    f'{_number(multiple)} of the sheet "survey" puts spaces between its choices. Use _ in its place.'
                )

    def _fault(self, row: Row, cause: str) -> None:
        self.faults.append(f"{place('survey', _number(row), row.get('name', ''))}: {cause}")


def _number(row: Row) -> str:
    return row.get(NUMBER, "?")
