"""Answers as they are typed on a command line. The question's type says how to read a value, so text stays text."""

from copy import deepcopy
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from formrelay.base import exact_json
from formrelay.base.errors import BadContent, quoted
from formrelay.base.limits import Limits
from formrelay.cli.client import Part
from formrelay.cli.flags import flag, listed, pair

_LISTS = frozenset({"CHECKBOX", "LISTBOX", "RANKING", "MULTIPLE_LOOKUP", "listbox"})
_BOXES = frozenset({"SINGLE_LINE", "MULTI_LINE"})
_WITH_ROWS = _BOXES | {"RATE_SCALE", "NUMERIC_ALLOCATION", "MATRIX"}
_TICKS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class TypedAnswers(NamedTuple):
    whole: dict[str, Any]
    typed: list[tuple[str, str]]
    attached: list[tuple[str, Path]]

    @property
    def parts(self) -> list[Part]:
        return [("file", path) for _, path in self.attached]

    def for_form(self, form: dict[str, Any], before: dict[str, Any]) -> dict[str, Any]:
        """Builds the answers to send. Naming one row or cell keeps the others that the question has in `before`."""
        questions = {question["key"]: question for question in form["questions"]}
        answers = dict(self.whole)
        for name, text in self.typed:
            if name in questions or not (path := _path_to_part(name, questions)):
                answers[name] = _answer(questions.get(name), name, text)
                continue
            answers.setdefault(path[0], deepcopy(before.get(path[0])))
            holder = answers
            for step in path[:-1]:
                if not isinstance(holder.get(step), dict):
                    holder[step] = {}
                holder = holder[step]
            holder[path[-1]] = _cell(questions[path[0]], path, text)
        for key, _ in self.attached:
            answers[key] = [path.name for other, path in self.attached if other == key]
        return answers


def read_answers(
    answer: Annotated[
        list[str] | None,
        flag("One answer: note=Leak, hazards=fire,water or rooms.kitchen.area=12. Blank clears it.", "key=value"),
    ] = None,
    answers: Annotated[str | None, flag("Several answers, as a JSON object.", "json")] = None,
    attach: Annotated[list[str] | None, flag("A file as the answer to a question. Repeatable.", "key=file")] = None,
) -> TypedAnswers:
    whole = exact_json.expect_object(_json(answers, "--answers"), "--answers") if answers else {}
    files = [pair(text, "--attach", "KEY=FILE") for text in attach or ()]
    typed = [pair(text, "--answer", "KEY=VALUE") for text in answer or ()]
    return TypedAnswers(whole, typed, [(key, Path(name).expanduser()) for key, name in files])


def _json(text: str, place: str) -> Any:
    try:
        return exact_json.decode(text, Limits())
    except BadContent as error:
        raise BadContent(f"{place}: {error}") from None


def _answer(question: dict[str, Any] | None, name: str, text: str) -> Any:
    if not text.strip():
        return None
    if question is None or (question["type"] in _BOXES and not question.get("options")):
        return text
    if text.lstrip().startswith(("[", "{")):
        return _json(text, f"--answer {name}")
    return listed([text]) if question["type"] in _LISTS else text


def _path_to_part(name: str, questions: dict[str, Any]) -> list[str] | None:
    """Finds the row or cell that a dotted name means. Keys may hold dots, so it is matched against the form."""
    for key, question in sorted(questions.items(), key=lambda item: -len(item[0])):
        if question["type"] in _WITH_ROWS and question.get("options") and name.startswith(f"{key}."):
            rest = name.removeprefix(f"{key}.")
            if question["type"] != "MATRIX":
                return [key, rest]
            rows = [row["key"] for row in question["options"] if rest.startswith(f"{row['key']}.")]
            row = max(rows, key=len, default=rest.partition(".")[0])
            if row == rest:
                raise BadContent(f"--answer: {quoted(name)} is a row. Name a cell, as {key}.ROW.COLUMN=VALUE.")
            return [key, row, rest.removeprefix(f"{row}.")]
    return None


def _cell(question: dict[str, Any], path: list[str], text: str) -> Any:
    inputs = {column["key"]: column.get("input") for column in question.get("columns", ())}
    kind = inputs.get(path[-1]) if question["type"] == "MATRIX" else None
    if not text.strip():
        return None
    if kind == "checkbox":
        return _TICKS.get(text.strip().lower(), text)
    return listed([text]) if kind in _LISTS else text
