"""Compiles an XLSForm with pyxform, and names each row that keeps it from phones.

pyxform is slow to import, so that waits until it is needed.
"""

import csv
import io
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence

from lxml import etree
from msgspec import Struct

from formrelay.base.errors import BadContent, quoted
from formrelay.base.limits import Limits
from formrelay.formats.xforms.choices import Row
from formrelay.formats.xforms.kobo_groups import expand_groups, row_type
from formrelay.formats.xforms.phones import needed_media, phone_problems
from formrelay.formats.xforms.sheets import (
    NUMBER,
    SHEET_NAMES,
    Sheets,
    cell,
    is_disabled,
    numbered,
    place,
    standard_heading,
)
from formrelay.formats.xforms.xform import encrypted
from formrelay.formats.xforms.xml_input import Element, parse_xml
from formrelay.forms.instance_name import REFERENCE
from formrelay.forms.values import read_weight

_MOST_RUNS = 20  # pyxform stops at its first fault, so each further one takes another run
_OR_OTHER = re.compile(r"(select\w+ (\S+)) or[ _](?:specify )?other")
_HAS_LIST = re.compile(r"begin|end[ _]|select|rank |add select|osm |form_|set_form_")
_PREFIXED = re.compile(r"(?:bind|body|control|instance)::([\w-]+):\w")
_ODK_PREFIXES = ("jr", "odk", "orx", "ev", "h", "xsd", "entities")
_PYXFORM_ROW = re.compile(r"\[row : ([0-9]+)\]\s*(?:On the '(\w+)' sheet, )?")


class Converted(Struct, frozen=True):
    xform: Element | None  # None if pyxform refuses the form as it is
    notes: frozenset[str]  # their paths
    itemsets: bytes | None  # the `external_choices` sheet, as CSV
    problems: tuple[str, ...]  # why phones cannot have it
    needed_media: tuple[str, ...]


def convert(sheets: Sheets, fallback_key: str, limits: Limits) -> Converted:
    """Compile a form. Each fault is taken out of a copy of the rows, so that the ones behind it are found too."""
    draft = _Draft(sheets, fallback_key, limits)
    draft.remove_known_faults()
    while draft.runs < _MOST_RUNS:
        try:
            xform, notes, uses_itemsets = draft.compile()
        except RecursionError:
            raise BadContent(f'Sheet "survey": the groups nest over the limit of {limits.nesting}.') from None
        except Exception as error:  # pyxform meets some broken forms with a KeyError or the like
            if draft.remove_fault(str(error)):
                continue
            break
        root, intact = parse_xml(xform, limits), not draft.problems
        draft.add_phone_problems(root)
        itemsets = _as_csv(sheets["external_choices"]) if uses_itemsets else None
        return Converted(root if intact else None, notes, itemsets, draft.by_row(), tuple(needed_media(root)))
    return Converted(None, frozenset(), None, (*draft.by_row(), "More faults may show once these are fixed."), ())


def _compile(sheets: Sheets, fallback_key: str) -> tuple[bytes, frozenset[str], bool]:
    """Run pyxform step by step, because only its survey object knows which questions are notes."""
    from pyxform import create_survey_element_from_dict
    from pyxform.utils import has_external_choices
    from pyxform.xls2json import workbook_to_json
    from pyxform.xls2json_backends import get_xlsform

    definition = workbook_to_json(get_xlsform(sheets), fallback_form_name=fallback_key, warnings=[])
    uses_itemsets = has_external_choices(definition)
    survey = create_survey_element_from_dict(definition)
    xform = survey.to_xml(validate=False, pretty_print=False, warnings=[])
    etree.fromstring(xform.encode())  # pyxform does not check that what it writes is XML
    notes = (each for each in survey.iter_descendants() if getattr(each, "type", None) == "note")
    return xform.encode(), frozenset(note.get_xpath().split("/", 2)[2] for note in notes), uses_itemsets


class _Draft:
    """A copy of a form's rows, as pyxform is given them."""

    def __init__(self, sheets: Sheets, fallback_key: str, limits: Limits) -> None:
        self.runs = 0
        self._fallback_key = fallback_key
        self.problems: dict[str, tuple[int, int]] = {}  # each with its sheet's position and its row, to sort by
        self._original = sheets
        self._rows = {name: numbered(sheets.get(name) or []) for name in SHEET_NAMES}
        survey, choices, settings = (self._rows[name] for name in ("survey", "choices", "settings"))
        # Counted before the slow conversion, and again exactly after it.
        asked = [row for row in survey if row and not cell(row, "type").startswith(("begin", "end", "note"))]
        limits.check("questions", len(asked), "The number of questions")
        limits.check("options", len(choices), "The number of options")
        if settings and cell(settings[0], "public_key"):
            raise encrypted('sheet "settings", row 2, has a public_key')
        for row in choices:
            if weight := cell(row, "weight"):
                read_weight(weight, place("choices", row[NUMBER], column="weight"))
        survey = [{} if is_disabled(row) else row for row in survey]
        self._rows["survey"] = list(self._with_named_others(expand_groups(survey, choices)))
        # Cascading lists repeat names, and many forms are older than the setting that pyxform now wants for that.
        if any(cell(row, "choice_filter") for row in sheets["survey"]):
            self._rows["settings"] = [(settings[0] if settings else {}) | {"allow_choice_duplicates": "yes"}]
        elif not (settings and cell(settings[0], "allow_choice_duplicates")):
            _empty_repeated(choices)

    def _with_named_others(self, survey: list[Row]) -> Iterator[Row]:
        """Spell out each `or_other` whose text box a formula names, since pyxform does not know that name."""
        rows = (*survey, *self._rows["settings"])
        named = {name for row in rows for text in row.values() for name in REFERENCE.findall(text)}
        for row in survey:
            name = cell(row, "name")
            if f"{name}_other" not in named or not (select := _OR_OTHER.fullmatch(cell(row, "type"))):
                yield row
                continue
            listed = [each for each in self._rows["choices"] if cell(each, "list_name") == select[2]]
            if listed and all(cell(each, "name") != "other" for each in listed):
                self._rows["choices"].append(_like(listed[0], "Other", list_name=select[2], name="other"))
            yield _with(row, type=select[1])
            box = _like(row, "Specify other.", type="text", name=f"{name}_other")
            yield box | {self._heading("relevant", "relevance"): f"selected(../{name}, 'other')"}

    def _heading(self, *spellings: str) -> str:
        declared = (self._original.get("survey_header") or [{}])[0]
        return next((each for each in declared if standard_heading(each) in spellings), spellings[0])

    def _sheets(self, rows_by_sheet: dict[str, list[Row]]) -> Sheets:
        sheets = dict(self._original)
        namespaces = "".join(cell(row, "namespaces") for row in self._rows["settings"][:1])
        for name, rows in rows_by_sheet.items():
            if rows:
                kept = {heading for heading in _columns(rows) if _is_for_odk(heading, namespaces)}
                sheets[name] = [{heading: text for heading, text in row.items() if heading in kept} for row in rows]
                declared = (sheets.get(f"{name}_header") or [{}])[0]
                sheets[f"{name}_header"] = [dict.fromkeys([*declared, *_columns(sheets[name])])]
        return sheets

    def remove_known_faults(self) -> None:
        """Take out the faults that other tools' forms have in many rows, with no run of pyxform for each."""
        from pyxform.question_type_dictionary import QUESTION_TYPE_DICT

        survey = self._rows["survey"]
        names = Counter(cell(row, "name") for row in survey if not _kind(row).startswith("end_"))
        names["instanceID"] = 1
        for row in survey:
            kind = " ".join(cell(row, "type").split())
            if kind and kind not in QUESTION_TYPE_DICT and not _HAS_LIST.match(kind):
                self._add("survey", row, f"ODK Collect has no type {quoted(kind)}.")
                row |= _with(row, type="hidden")
            elif kind == "calculate" and not any(
                cell(row, each) for each in ("calculation", "bind::calculate", "default")
            ):
                self._add("survey", row, "a calculate needs a calculation.")
                row |= _with(row, type="hidden")
            if cell(row, "name") == "meta" and not _kind(row).startswith("end_"):
                self._add("survey", row, 'ODK keeps the name "meta" for itself.')
                row |= _with(row, name="meta_")
        for sheet, rows in (("survey", survey), ("settings", self._rows["settings"][:1])):
            for row in rows:
                for heading, text in list(row.items()):
                    found = (name.removeprefix("last-saved#") for name in REFERENCE.findall(text))
                    for name in (name for name in found if names[name] != 1 and heading != "type"):
                        has = f"{names[name]} rows have" if names[name] else "no row has"
                        self._add(sheet, row, f"it uses ${{{name[:80]}}}, but {has} that name.", heading)
                        row[heading] = "1"

    def remove_fault(self, message: str) -> bool:
        """Note what pyxform refused, and make its rows plain. False if that changes nothing."""
        changed = False
        lines = [line for line in message.splitlines() if _PYXFORM_ROW.search(line)] or [" ".join(message.split())]
        for line in lines:
            sheet, row = self._row_of(line)
            reason = _PYXFORM_ROW.sub("", line).partition(" Learn more:")[0].strip()
            self._add(sheet, row, reason)
            plain = _plain(row) if sheet == "survey" else {}
            changed |= plain != row
            row.clear()
            row |= plain
        return changed

    def _row_of(self, message: str) -> tuple[str, Row]:
        if found := _PYXFORM_ROW.search(message):
            sheet = found[2] if found[2] in SHEET_NAMES else "survey"
            return sheet, next(iter(self._rows[sheet][max(int(found[1]) - 2, 0) :]), {})
        # The message names no row, so search for the fewest first rows that bring it about.
        survey = self._rows["survey"]
        count = bisect_left(range(len(survey)), True, key=lambda count: self._is_refused(count, message))
        if count:
            return "survey", survey[count - 1]
        return next((name for name in SHEET_NAMES if f"'{name}'" in message), "survey"), {}

    def _is_refused(self, count: int, message: str) -> bool:
        survey = self._rows["survey"]
        try:
            self.compile([*survey[:count], *map(_plain, survey[count:])])
        except Exception as error:
            return " ".join(str(error).split()) == message
        return False

    def compile(self, survey: list[Row] | None = None) -> tuple[bytes, frozenset[str], bool]:
        self.runs += 1
        return _compile(self._sheets(self._rows | {"survey": survey or self._rows["survey"]}), self._fallback_key)

    def add_phone_problems(self, root: Element) -> None:
        rows: dict[str, Row] = {}
        groups: list[str] = []
        for row in self._rows["survey"]:
            kind = _kind(row)
            if kind.startswith("end_"):
                del groups[-1:]
            elif kind:
                rows["/".join([*groups, cell(row, "name")])] = row
                groups += [cell(row, "name")] if kind.startswith("begin_") else []
        for each in phone_problems(root):
            if each.path == "meta/instanceName":
                self._add("settings", self._rows["settings"][0], each.reason, "instance_name")
            elif each.path in rows:
                self._add("survey", rows[each.path], each.reason, each.column)
            elif (repeat := each.path.removesuffix("_count")) in rows:
                self._add("survey", rows[repeat], each.reason, "repeat_count")
            else:
                self._add("survey", {}, f"{each.column} of {quoted(each.path)}: {each.reason}")

    def _add(self, sheet: str, row: Row, reason: str, column: str = "") -> None:
        name = cell(row, "name") if sheet != "settings" else ""
        where = place(sheet, row[NUMBER], name, column) if NUMBER in row else f"Sheet {quoted(sheet)}"
        self.problems[f"{where}: {reason}"] = (SHEET_NAMES.index(sheet), int(row.get(NUMBER, 0)))

    def by_row(self) -> tuple[str, ...]:
        return tuple(sorted(self.problems, key=self.problems.__getitem__))


def _is_for_odk(heading: str, namespaces: str) -> bool:
    """False for a column that only another tool reads, such as `bind::esri:fieldType`, and that pyxform fails on."""
    prefixed = _PREFIXED.match(standard_heading(heading))
    foreign = prefixed and prefixed[1] not in _ODK_PREFIXES and f"{prefixed[1]}=" not in namespaces
    return not foreign and heading not in (NUMBER, "instance::tag")


def _kind(row: Row) -> str:
    return row_type({"type": cell(row, "type")})


def _with(row: Row, **cells: str) -> Row:
    """A row with other texts in some columns, however their headings are spelled."""
    return {heading: cells.get(standard_heading(heading), text) for heading, text in row.items()}


def _like(row: Row, label: str, **cells: str) -> Row:
    """A new row, with a label in each language that `row` has one in."""
    labels = {heading: label for heading in row if standard_heading(heading).partition("::")[0] == "label"}
    return labels | {
        heading: text for heading, text in _with(row, **cells).items() if _is_in(heading, (*cells, NUMBER))
    }


def _is_in(heading: str, columns: Sequence[str]) -> bool:
    return standard_heading(heading) in columns


def _plain(row: Row) -> Row:
    """A row with nothing left that pyxform could refuse, but its name and its place among the groups."""
    bracket = _kind(row).startswith(("begin_", "end_"))
    kept = {heading: text for heading, text in row.items() if _is_in(heading, ("type", "name", NUMBER))}
    if bracket or not row:
        return kept
    return {} if cell(row, "type") in ("hidden", "") and kept == row else _with(kept, type="hidden")


def _empty_repeated(choices: list[Row]) -> None:
    """Empty each row that only repeats an earlier one. It keeps its place, since pyxform's messages count rows."""
    seen = set()
    for row in choices:
        if (cells := frozenset((key, text) for key, text in row.items() if key != NUMBER)) in seen:
            row.clear()
        seen.add(cells)


def _columns(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(column for row in rows for column in row))


def _as_csv(rows: Sequence[Row]) -> bytes:
    # pyxform's own CSV shifts the cells that follow an empty one.
    text = io.StringIO(newline="")
    writer = csv.DictWriter(text, _columns(rows), quoting=csv.QUOTE_ALL)
    writer.writeheader()
    writer.writerows(filter(None, rows))
    return text.getvalue().encode()
