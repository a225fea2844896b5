"""Kobo's form builder has three kinds of group that XLSForm lacks: score, rank and matrix.

They are in its assets and in the XLSForms that it exports. Kobo spells them out as plain groups when it deploys a form,
and the names here are the ones that it makes up then, because records use them.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from formrelay.base.errors import BadContent
from formrelay.formats.xforms.choices import Row
from formrelay.formats.xforms.sheets import NUMBER

_LIST_COLUMNS = {"score": "kobo--score-choices", "rank": "kobo--rank-items", "kobomatrix": "kobo--matrix_list"}
_END_GROUP = {"type": "end_group"}


def row_type(row: Row) -> str:
    """`begin group` and `begin_group` are the same."""
    return re.sub(r"^(begin|end)\s+", r"\1_", row.get("type", "").strip())


def expand_groups(survey: Sequence[Row], choices: Sequence[Row]) -> list[Row]:
    expanded: list[Row] = []
    rows = enumerate(survey, 2)
    for number, row in rows:
        kind = row_type(row).removeprefix("begin_")
        if kind not in _LIST_COLUMNS or kind == row_type(row):
            expanded.append(row)
            continue
        list_name = row.get(_LIST_COLUMNS[kind])
        if not list_name or not row.get("name"):
            raise BadContent(f'Sheet "survey", row {number}: a begin_{kind} needs a name and a {_LIST_COLUMNS[kind]}.')
        inner = _until(rows, f"end_{kind}")
        if kind == "kobomatrix":
            made = _matrix(row, inner, [each for each in choices if each.get("list_name") == list_name])
        else:
            made = _score_or_rank(kind, row, inner, f"select_one {list_name}")
        expanded += (_only(row, NUMBER) | each for each in made)
    return expanded


def _until(rows: Iterator[tuple[int, Row]], end: str) -> list[Row]:
    return [row for _, row in takewhile(lambda numbered: row_type(numbered[1]) != end, rows) if row]


def _group(name: str, start: Row, appearance: str) -> Row:
    return {"type": "begin_group", "name": name, "appearance": appearance} | _only(start, "relevant")


def _only(row: Row, column: str) -> Row:
    """The cells of one column of a row, in all its languages."""
    return {name: text for name, text in row.items() if name.partition("::")[0] == column}


def _score_or_rank(kind: str, start: Row, inner: list[Row], select: str) -> Iterator[Row]:
    name = start["name"]
    yield _group(name, start, "field-list")
    if kind == "score":
        yield _only(start, "label") | {"type": select, "name": f"{name}_header", "appearance": "label"}
        yield from ({"appearance": "list-nolabel"} | _only(start, "required") | row | {"type": select} for row in inner)
    else:
        yield _only(start, "label") | {"type": "note", "name": f"{name}_label"}
        for index, row in enumerate(inner):
            unlike = " and ".join(f". != ${{{earlier.get('name')}}}" for earlier in inner[:index])
            rules = {"type": select, "required": "yes"} | ({"constraint": unlike} if unlike else {})
            yield {"appearance": "minimal"} | row | rules
    yield dict(_END_GROUP)


def _matrix(start: Row, columns: list[Row], items: list[Row]) -> Iterator[Row]:
    name = start["name"]
    yield _group(f"{name}_header", start, "field-list")
    yield _note(f"{name}_header_note", start)
    yield dict(_END_GROUP)
    for item in items:
        group = f"{name}_{item.get('name')}"
        renamed = {f"${{{each.get('name')}}}": f"${{{group}_{each.get('name')}}}" for each in columns}
        yield _group(group, start, "field-list")
        yield _note(f"{group}_note", item)
        for column in columns:
            cell = {heading: _rename(text, renamed) for heading, text in column.items()}
            for heading, text in _only(cell, "label").items():
                cell[heading] = f"{item.get(heading) or item.get('name')}: {text}"
            yield cell | {"name": f"{group}_{column.get('name')}"}
        yield dict(_END_GROUP)


def _note(name: str, labelled: Row) -> Row:
    return {"type": "note", "name": name} | (_only(labelled, "label") or {"label": labelled.get("name", name)})


def _rename(text: str, renamed: dict[str, str]) -> str:
    return re.sub(r"\$\{[^${}]*\}", lambda reference: renamed.get(reference[0], reference[0]), text)
