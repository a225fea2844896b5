"""Checks a template when it is saved, against every version of its form."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from formrelay.base.errors import BadContent, quoted, suggestion
from formrelay.forms.answers import Answers
from formrelay.forms.model import Form
from formrelay.forms.question_names import AllQuestions
from formrelay.payloads.links import ExampleLinks
from formrelay.payloads.made_up import made_up_revision
from formrelay.payloads.templates.names import MEMBERS
from formrelay.payloads.templates.syntax import ANSWER_NAMES, Use, uses
from formrelay.payloads.templates.template import BadSegment, NotWellFormed, OverBudget, Template, TemplateFault
from formrelay.payloads.templates.workers import fill

_FUNCTIONS = ("range", "dict", "namespace", "cycler", "joiner")


def named_questions(template: Template, versions: Sequence[Form]) -> dict[str, str]:
    """The stable key of each question that a template names. A name that means nothing is refused."""
    questions = AllQuestions(versions)
    stable_keys: dict[str, str] = {}
    for use in dict.fromkeys(uses(template)):
        place = f"{template.place}: line {use.line}"
        name, *members = use.path
        if name in ANSWER_NAMES:
            if not template.has_answers:
                raise BadContent(f"{place}: the request for a deletion cannot use {name}, since they may be erased.")
            stable_keys |= _questions_in(use, place, questions, versions)
        elif name not in (*MEMBERS, *_FUNCTIONS):
            is_question = any(name in form.by_key for form in versions)
            advice = f" Write answers.{name}." if is_question else suggestion(name, (*ANSWER_NAMES, *MEMBERS))
            raise BadContent(f"{place}: there is no name {quoted(name)}.{advice}")
        elif members and members[0] not in (valid := MEMBERS.get(name, ())):
            raise BadContent(f"{place}: {name} has no {quoted(members[0])}.{suggestion(members[0], valid)}")
    return stable_keys


def _questions_in(use: Use, place: str, questions: AllQuestions, versions: Sequence[Form]) -> dict[str, str]:
    """The questions along one path: each repeat, and the question at its end."""
    found: dict[str, str] = {}
    repeat = None
    for name in use.path[1:]:
        question = questions.find(name, place)
        key = found[name] = question.stable_key
        arounds = [form.repeats_around[form.by_stable_key[key].key] for form in versions if key in form.by_stable_key]
        if not any(repeat in around[-1].stable_keys if around else repeat is None for around in arounds):
            where = f"in the repeat {quoted(arounds[0][-1].key)}. Loop over that" if arounds[0] else "in no repeat"
            raise BadContent(f"{place}: the question {quoted(name)} is {where}.")
        if question.type != "REPEAT":
            break
        repeat = key
    return found


def try_out(template: Template, form: Form, only: Collection[str] | None, stable_keys: dict[str, str]) -> None:
    """Refuse a template that fails with every question answered, or is not well formed with that or with none."""
    answered = made_up_revision(form, 1, 0)
    event = "created" if template.has_answers else "deleted"
    for answers in (_doubled(form, answered.answers), {}):
        try:
            fill(template, replace(answered, answers=answers), event, ExampleLinks(), only, stable_keys)
        except OverBudget:
            return  # that depends on the answers, so it fails only the deliveries in which it happens
        except BadSegment:
            continue
        except TemplateFault as fault:
            if answers or not form.questions:
                raise
            if isinstance(fault, NotWellFormed):
                raise TemplateFault(f"with no question answered, {fault.reason}", fault.line, template.place) from None


def _doubled(form: Form, answers: Answers) -> Answers:
    """The answers with two entries in each repeat, since a missing comma between entries shows only then."""
    return {
        key: [_doubled(form, value[0])] * 2 if form.by_key[key].type == "REPEAT" else value
        for key, value in answers.items()
    }
