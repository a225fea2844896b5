"""Recognises a SurveyJS survey's JSON, and reads it as a form."""

from typing import Any

from formrelay.base.errors import BadContent
from formrelay.base.exact_json import expect_object
from formrelay.base.limits import Limits
from formrelay.formats.surveyjs.element import Element
from formrelay.formats.surveyjs.keys import with_unique_keys
from formrelay.formats.surveyjs.questions import QuestionReader, inputs, required_keys
from formrelay.forms.model import Form, Question

_DEFAULT_LIMITS = Limits()


def is_survey(document: Any) -> bool:
    if not isinstance(document, dict) or "asset_type" in document:
        return False
    if "pages" in document and "questions" not in document:
        return True
    # Early surveys call their elements "questions", as formrelay's own forms do.
    own_members = {"key", "name"} if "questions" in document else set()
    elements = document.get("questions", document.get("elements"))
    if own_members & document.keys() or not isinstance(elements, list):
        return False
    if not own_members and "key" not in document:
        return all(isinstance(element, dict) for element in elements) or any(map(_is_element, elements))
    return any(map(_is_element, elements))


def _is_element(item: Any) -> bool:
    return isinstance(item, dict) and "key" not in item and "name" in item and not str(item.get("type")).isupper()


def read_survey(document: Any, *, key: str | None, language: str | None, limits: Limits = _DEFAULT_LIMITS) -> Form:
    members = expect_object(document, "The survey")
    if key is None:
        raise BadContent("A SurveyJS survey has no key of its own. Give one, or send it as a file with a name.")
    survey = Element(members, "The survey", _languages(language, members.get("locale")))
    reader = QuestionReader(survey, limits)
    questions = {question.key: question for question in reader.level(_top_level(survey), {})}
    for value in survey.children("calculatedValues"):
        if value.flag("includeIntoResult"):
            questions.setdefault(value.name, Question(value.name, "SINGLE_LINE", value.name))
    if not questions:
        raise BadContent('The survey has no question that takes an answer. Add one to its "elements".')
    unique = with_unique_keys(tuple(questions.values()))
    return Form(key, survey.text("title") or key, unique, groups=tuple(reader.groups), source="surveyjs")


def required_in_survey(document: Any, form: Form) -> set[str]:
    """The keys of the questions that a browser requires, at least sometimes. `form` was read from `document`."""
    return set(required_keys(_top_level(Element(document, "The survey", ())), form.questions))


def _top_level(survey: Element) -> list[Element]:
    on_pages = (element for page in survey.children("pages") for element in page.contents("elements", "questions"))
    return list(inputs([*on_pages, *survey.children("elements", "questions")]))


def _languages(asked: str | None, locale: Any) -> tuple[str, ...]:
    """The languages to try, in order. `default` holds English, so it comes early if English is asked for."""
    languages: list[str] = []
    for language in (asked, locale):
        if isinstance(language, str):
            root = language.lower().partition("-")[0]
            languages += [language.lower(), root, *(["default"] if root == "en" else [])]
    return (*languages, "default", "en")
