"""An XForm as phones get it: what is changed for them, why they could not open it, and the media that they need."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from urllib.parse import unquote

from lxml import etree
from msgspec import Struct

from formrelay.base.errors import BadContent, quoted
from formrelay.formats.xforms.choices import SEARCH
from formrelay.formats.xforms.formulas import Unreadable, parse_formula
from formrelay.formats.xforms.paths import name_in, resolve
from formrelay.formats.xforms.xform import model_and_data
from formrelay.formats.xforms.xml_input import Element, child, children, local_name

_BIND_COLUMNS = {  # the attributes of a bind that hold formulas, with the columns of an XLSForm that they come from
    "calculate": "calculation",
    "relevant": "relevant",
    "required": "required",
    "readonly": "read_only",
    "constraint": "constraint",
}
_COUNT = "{http://openrosa.org/javarosa}count"
_MEDIUM = re.compile(r"jr://(?:images|audio|video|file|file-csv)/(.+)")
_PULLED = re.compile(r"""pulldata\s*\(\s*['"]([^'"@]+?)(?:\.csv)?['"]""")
_MOST_CIRCLES = 20


class Problem(Struct, frozen=True):
    """A reason why a phone cannot open or finish a form."""

    line: int | None
    path: str  # of the question
    column: str
    reason: str
    on_opening: bool = False  # no phone gets as far as the first question

    def by_line(self) -> str:
        return f"Line {self.line}, {self.column} of {quoted(self.path)}: {self.reason}"


def for_phones(root: Element, key: str) -> bytes:
    """The XForm, changed so that its answers come here and say which form they are for."""
    model, data = model_and_data(root)
    data.set("id", key)
    for submission in list(children(model, "submission")):
        etree.strip_attributes(submission, "action", "method")
        if not submission.attrib:
            model.remove(submission)
    # A group of nothing but calculations shows nothing, and ODK Validate refuses it.
    for group in reversed(root.findall("{*}body//{*}group")):
        if all(local_name(inner) in ("label", "hint") for inner in group):
            next(group.iterancestors()).remove(group)
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True)


def parse_served(xform: bytes) -> Element:
    """Parse what `for_phones` gave. It was within the limits when it was published."""
    return etree.fromstring(xform, etree.XMLParser(huge_tree=True))


def with_version(xform: bytes, version: str | None) -> bytes:
    """What `for_phones` gave, under another version string."""
    root = parse_served(xform)
    data = model_and_data(root)[1]
    if version:
        data.set("version", version)
    return for_phones(root, data.get("id", ""))


def needed_media(root: Element) -> list[str]:
    """The names of the files that a form shows or looks things up in."""
    names = []
    for element in root.iter("{*}*"):
        for text in (element.text or "", element.get("src", "")):
            if medium := _MEDIUM.fullmatch(text.strip()):
                names.append(name_in(unquote(medium[1])))
        names += [f"{name}.csv" for text in element.values() for name in _PULLED.findall(text)]
        names += [f"{name}.csv" for name in SEARCH.findall(element.get("appearance", "")) if "?" not in name]
    return [name for name in dict.fromkeys(names) if name != "-"]


def phone_problems(root: Element) -> list[Problem]:
    model, _ = model_and_data(root)
    instances = {instance.get("id"): instance for instance in children(model, "instance")}
    problems = []
    reads: dict[Problem, list[str]] = {}  # by the place of each formula that a phone runs again when an answer changes
    for element, path, column, text in _formulas(root):
        try:
            formula = parse_formula(text)
            for name in formula.instances:
                if name not in instances:
                    raise BadContent(f"the form has no list or file {quoted(name)} for instance() to read.")
        except BadContent as error:
            problems.append(Problem(element.sourceline, path, column, str(error), isinstance(error, Unreadable)))
        else:
            if local_name(element) == "bind" and column != "constraint" and formula.paths:
                reads[Problem(element.sourceline, path, column, "")] = [resolve(each, path) for each in formula.paths]
    return [*dict.fromkeys(problems), *_circles(reads), *_unlabelled_lists(root, instances)]


def _formulas(root: Element) -> Iterator[tuple[Element, str, str, str]]:
    """Each formula with its element, the path of its question, and its column."""
    for element in root.iter("{*}bind", "{*}setvalue", "{*}itemset", "{*}repeat", "{*}output"):
        match local_name(element):
            case "bind":
                texts = {column: element.get(name) for name, column in _BIND_COLUMNS.items()}
            case "setvalue":
                texts = {"calculation" if "changed" in element.get("event", "") else "default": element.get("value")}
            case "itemset":
                texts = {"choice_filter": element.get("nodeset")}
            case "repeat":
                texts = {"repeat_count": element.get(_COUNT)}
            case _:
                texts = {"label": element.get("value") or element.get("ref")}
        for column, text in texts.items():
            if text and text.strip():
                yield element, _question_path(element), column, text


def _question_path(element: Element) -> str:
    path = ""
    for each in reversed([element, *element.iterancestors()]):
        if local_name(each) == "text":  # a translation, whose id starts with its question's path
            path = resolve(each.get("id", "").partition(":")[0], "")
        elif local_name(each) not in ("itemset", "output", "label", "hint"):
            path = resolve(each.get("nodeset") or each.get("ref") or ".", path)
    return path


def _circles(reads: dict[Problem, list[str]]) -> Iterator[Problem]:
    """The formulas that depend on their own result. A group's relevance decides about every answer in it."""
    deciding = defaultdict(list)
    for place in reads:
        deciding[place.path].append(place)

    def inputs(path: str) -> Iterator[Problem]:
        yield from deciding.get(path, ())
        while path := path.rpartition("/")[0]:
            yield from (place for place in deciding.get(path, ()) if place.column == "relevant")

    graph = {place: [each for path in paths for each in inputs(path)] for place, paths in reads.items()}
    for _ in range(_MOST_CIRCLES):
        try:
            return TopologicalSorter(graph).prepare()
        except CycleError as error:
            circle: list[Problem] = error.args[1][:0:-1]
        for index, place in enumerate(circle):
            del graph[place]
            following = circle[(index + 1) % len(circle)]
            through = f", through {quoted(name_in(following.path))}" if following.path != place.path else ""
            reason = f"the formula is circular: it depends on its own result{through}."
            yield Problem(place.line, place.path, place.column, reason, on_opening=True)
    return None


def _unlabelled_lists(root: Element, instances: dict[str | None, Element]) -> Iterator[Problem]:
    """JavaRosa learns the columns of a list from its first choice, and refuses a list where that one has no label."""
    for itemset in root.iter("{*}itemset"):
        label = child(itemset, "label")
        with suppress(BadContent):
            for name in parse_formula(itemset.get("nodeset", "")).instances[:1]:
                first = instances[name].find("{*}root/{*}item") if name in instances else None
                wanted = label is not None and label.get("ref") == "label"
                if wanted and first is not None and child(first, "label") is None:
                    reason = f"the first choice of the list {quoted(name)} has no label."
                    yield Problem(itemset.sourceline, _question_path(itemset), "type", reason)
