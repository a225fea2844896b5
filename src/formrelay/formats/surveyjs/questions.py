"""A survey's elements as questions, each keyed by its name in a result."""

from collections.abc import Iterable, Iterator
from itertools import product

from msgspec.structs import replace

from formrelay.base.errors import BadContent
from formrelay.base.limits import Limits
from formrelay.formats.surveyjs.choices import Choices, boolean_options, distinct, items, scale
from formrelay.formats.surveyjs.element import Element
from formrelay.formats.surveyjs.values import COMMENT_SUFFIX, TYPED_IN_PLACE, as_text, cell_name, name_in_result
from formrelay.forms.groups import add_group
from formrelay.forms.model import PICK_MANY_TYPES, BoxInput, Column, Group, Option, Question, QuestionType, walk

_DISPLAY_ONLY = frozenset({"html", "image", "empty"})
_REPEATS = frozenset({"paneldynamic", "matrixdynamic"})
_CHOICE_TYPES: dict[str, QuestionType] = {
    "radiogroup": "PICK_ONE",
    "imagepicker": "PICK_ONE",
    "buttongroup": "PICK_ONE",
    "dropdown": "DROPDOWN",
    "checkbox": "CHECKBOX",
    "tagbox": "LISTBOX",
    "ranking": "RANKING",
    "sortablelist": "RANKING",
}
_INPUTS: dict[str | None, BoxInput] = {
    "number": "number",
    "range": "number",
    "date": "date",
    "time": "time",
    "datetime": "datetime",
    "datetime-local": "datetime",
}
_RANGE_ENDS = (Option("from", "From", input="number"), Option("to", "To", input="number"))


def inputs(elements: Iterable[Element]) -> Iterator[Element]:
    """The elements that take an answer. Panels only arrange them, and so do choices with questions inside."""
    for element in elements:
        if element.type in ("panel", "flowpanel") or (not element.type and "elements" in element.members):
            yield from inputs(element.contents("elements", "questions"))
        elif not element.type:
            raise BadContent(f'{element.place}: the question has no "type". Give it one, such as "text".')
        elif element.type not in _DISPLAY_ONLY:
            yield element
            for choice in element.listed("choices"):
                if isinstance(choice, dict):
                    yield from inputs(element.with_members(choice | {"title": None}).contents("elements"))


def required_keys(elements: Iterable[Element], questions: Iterable[Question]) -> Iterator[str]:
    """The keys of those among a level's `questions` that its `elements` require, also inside repeats."""
    by_name = {name_in_result(question): question for question in questions}
    for element in elements:
        question = by_name.get(element.value_name)
        if question and question.type == "REPEAT":
            yield from required_keys(_entry_inputs(element), question.questions)
        elif question and _is_required(element):
            yield question.key


def _is_required(element: Element) -> bool:
    if element.type == "multipletext" and any(item.flag("isRequired") for item in element.children("items")):
        return True
    return element.flag("isRequired", "eachRowRequired", "isAllRowRequired") or bool(element.members.get("requiredIf"))


class QuestionReader:
    def __init__(self, survey: Element, limits: Limits) -> None:
        self._survey = survey
        self._choices = Choices(limits)
        self._limits = limits
        self._cell_count = 0
        self._positions: dict[tuple[str, ...], int | None] = {(): None}  # in `groups`, by their headings
        self.groups: list[Group] = []

    def level(self, elements: list[Element], outer: dict[str, Element]) -> tuple[Question, ...]:
        """The survey's own questions, or those of one repeat. `outer` has those around it, by name."""
        by_name = outer | {element.name: element for element in elements}
        sharing: dict[str, list[Element]] = {}
        for element in elements:
            sharing.setdefault(element.value_name, []).append(element)
        questions = {
            name: replace(self._shared(group, by_name), group=self._group(group[0].headings))
            for name, group in sharing.items()
        }
        # These come last, so that Q3 in a condition is the survey's third question.
        for element in elements:
            for extra in (*_side_answers(element), *self._cells_with_files(element, by_name)):
                questions.setdefault(extra.key, replace(extra, group=self._group(element.headings)))
        return tuple(questions.values())

    def _group(self, headings: tuple[str, ...]) -> int | None:
        if headings not in self._positions:
            self._positions[headings] = add_group(self.groups, headings[-1], self._group(headings[:-1]))
        return self._positions[headings]

    def _cells_with_files(self, element: Element, by_name: dict[str, Element]) -> Iterator[Question]:
        """A question for each cell of a matrix that takes files, in a column or in the row's detail panel."""
        if element.type != "matrixdropdown" or not any(map(_takes_files, _entry_inputs(element))):
            return
        cells = [each for each in self.level(_entry_inputs(element), by_name) if _holds_files(each)]
        rows = items(element, "rows")
        self._cell_count += len(rows) * len(list(walk(cells)))
        self._limits.check("questions", self._cell_count, "The number of questions")
        for row, cell in product(rows, cells):
            name = cell_name(element.value_name, row.key, cell.key)
            yield replace(cell, key=name, text=f"{element.title}: {row.text}: {cell.text}")

    def _shared(self, group: list[Element], by_name: dict[str, Element]) -> Question:
        """One question for all the elements that share a `valueName`, and so share an answer."""
        if repeat := next((element for element in group if element.type in _REPEATS), None):
            inner = self.level([each for element in group for each in _entry_inputs(element)], by_name)
            return Question(repeat.value_name, "REPEAT" if inner else "SINGLE_LINE", repeat.title, questions=inner)
        first, *others = (self._question(element, by_name) for element in group)
        alike = [first, *(other for other in others if _shape(other) == _shape(first))]
        typed_in_place = any(map(self._typed_in_place, group))
        return replace(
            first,
            options=distinct(option for each in alike for option in each.options),
            columns=distinct(column for each in alike for column in each.columns),
            path=first.key + TYPED_IN_PLACE if typed_in_place else None,
        )

    def _typed_in_place(self, element: Element) -> bool:
        if element.type == "matrixdropdown":
            return any(map(self._typed_in_place, _entry_inputs(element)))
        setting = as_text(element.members.get("storeOthersAsComment")).lower()
        if setting not in ("true", "false"):
            setting = as_text(self._survey.members.get("storeOthersAsComment")).lower()
        return element.flag("showOtherItem", "hasOther") and (setting == "false" or _has_comment(element))

    def _question(self, element: Element, by_name: dict[str, Element]) -> Question:
        box = Question(element.value_name, "SINGLE_LINE", element.title)
        match element.type:
            case "text":
                return replace(box, input=_input(element))
            case "comment":
                return replace(box, type="MULTI_LINE")
            case "slider" if element.string("sliderType") == "range":
                return replace(box, options=_RANGE_ENDS)
            case "slider":
                return replace(box, input="number")
            case "expression":
                is_number = element.string("displayStyle") in ("decimal", "currency", "percent")
                return replace(box, input="number" if is_number else "text")
            case "multipletext":
                boxes = (Option(each.name, each.title, input=_input(each)) for each in element.children("items"))
                return replace(box, options=distinct(boxes))
            case "file" | "signaturepad":
                return replace(box, type="FILE_UPLOAD")
            case "boolean":
                return replace(box, type="PICK_ONE", options=boolean_options(element))
            case "rating":
                steps = scale(self._choices.rating(element))
                return replace(box, type="RATE_SCALE", columns=steps) if steps else box
            case "matrix":
                return _matrix(element, box)
            case "matrixdropdown":
                rows, cells = items(element, "rows"), self.level(_entry_inputs(element), by_name)
                columns = tuple(_as_column(cell) for cell in cells if not _holds_files(cell))
                return replace(box, type="MATRIX", options=rows, columns=columns) if rows and columns else box
        # A type that the page's own code adds is a choice if it lists any, and else text.
        options = self._choices.of(element, by_name)
        several = element.flag("multiSelect") or (element.type == "imagemap" and "multiSelect" not in element.members)
        kind = "CHECKBOX" if several else _CHOICE_TYPES.get(element.type, "PICK_ONE")
        return replace(box, type=kind, options=options) if options else box


def _takes_files(element: Element) -> bool:
    inner = _entry_inputs(element) if element.type in (*_REPEATS, "matrixdropdown") else []
    return element.type in ("file", "signaturepad") or any(map(_takes_files, inner))


def _holds_files(question: Question) -> bool:
    return any(each.type == "FILE_UPLOAD" for each in walk([question]))


def _input(element: Element) -> BoxInput:
    return _INPUTS.get(element.string("inputType"), "text")


def _has_comment(element: Element) -> bool:
    return element.flag("showCommentArea", "hasComment")


def _shape(question: Question) -> str:
    return "choices" if question.type in _CHOICE_TYPES.values() else question.type


def _matrix(element: Element, box: Question) -> Question:
    rows, columns = items(element, "rows"), scale(items(element, "columns"))
    if not columns:
        return box
    if rows and element.string("cellType") == "checkbox":  # a scale holds only one column in each row
        boxes = tuple(replace(column, input="checkbox") for column in columns)
        return replace(box, type="MATRIX", options=rows, columns=boxes)
    return replace(box, type="RATE_SCALE", options=rows, columns=columns)


def _entry_inputs(element: Element) -> list[Element]:
    """What one entry of a dynamic panel, or one row of a matrix, asks."""
    if element.type == "paneldynamic":
        return list(inputs(element.children("templateElements", "questions")))
    if name := element.string("valuePropertyName"):  # each checked choice starts an entry
        return [element.with_members(element.members | {"type": "radiogroup", "name": name, "valueName": None})]
    if element.type not in ("matrixdynamic", "matrixdropdown"):
        return []
    cells = []
    for column in element.children("columns"):
        kind = column.string("cellType")
        inherited = {"type": kind if kind and kind != "default" else element.string("cellType") or "dropdown"}
        choices = column.listed("choices") or element.listed("choices")
        cells.append(column.with_members(column.members | inherited | {"choices": choices}))
    return [*inputs(cells), *inputs(element.children("detailElements"))]


def _as_column(cell: Question) -> Column:
    options: tuple[Option, ...] = ()
    if cell.type == "RATE_SCALE" and not cell.options:
        options = tuple(Option(step.key, step.text, step.weight) for step in cell.columns)
    elif _shape(cell) == "choices" and cell.type != "RANKING":  # a listbox would lose the order
        options = cell.options
    if not options:
        return Column(cell.key, cell.text, input=cell.input)
    return Column(cell.key, cell.text, input="listbox" if cell.type in PICK_MANY_TYPES else "dropdown", options=options)


def _side_answers(element: Element) -> Iterator[Question]:
    """What SurveyJS stores beside a question's answer: its comment, and a matrix's totals."""
    if _has_comment(element):
        text = f"{element.title} ({element.text('commentText') or 'comment'})"
        yield Question(element.value_name + COMMENT_SUFFIX, "SINGLE_LINE", text)
    if element.type in ("matrixdynamic", "matrixdropdown"):
        totals = distinct(
            Option(column.name, column.title, input="number")
            for column in element.children("columns")
            if column.string("totalExpression") or column.string("totalType") not in (None, "none")
        )
        if totals:
            yield Question(f"{element.value_name}-total", "SINGLE_LINE", f"{element.title} (total)", options=totals)
