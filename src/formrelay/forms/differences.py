"""How the questions of one version of a form differ from those of another."""

from msgspec import Struct

from formrelay.forms.markup import without_markup
from formrelay.forms.model import BOX_TYPES, Form, Question
from formrelay.forms.question_names import QuestionNames

# Phones and Kobo fill these in, so unrelated forms have them in common.
_AUTOMATIC = frozenset(
    {"start", "end", "today", "deviceid", "username", "phonenumber", "simserial", "subscriberid", "audit"}
)


class NamedQuestion(Struct, frozen=True):
    name: str
    text: str


class Renamed(Struct, frozen=True):
    old: str
    new: str


class Retyped(Struct, frozen=True):
    name: str
    old: str
    new: str


class DroppedOptions(Struct, frozen=True):
    name: str
    options: list[str]  # the keys of choices, rows, boxes and columns


class Differences(Struct):
    added: list[NamedQuestion] = []
    dropped: list[NamedQuestion] = []
    renamed: list[Renamed] = []  # or moved to another group
    retyped: list[Retyped] = []
    dropped_options: list[DroppedOptions] = []
    shares_no_question: bool = False


def differences(before: Form | None, after: Form) -> Differences:
    found, new_names = Differences(), QuestionNames(after)
    if before is None:
        return Differences([_named(after, new_names, each) for each in after.reading_order])
    old_names, continued = QuestionNames(before), set()
    for old in before.reading_order:
        new = after.by_stable_key.get(old.stable_key)
        if new is None:
            found.dropped.append(_named(before, old_names, old))
            continue
        continued.add(new.key)
        if old.key != new.key or (before.source == after.source and old_names.path(old) != new_names.path(new)):
            found.renamed.append(Renamed(old_names.path(old), new_names.path(new)))
        if type_name(old) != type_name(new):
            found.retyped.append(Retyped(new_names.sure_name(new), type_name(old), type_name(new)))
        elif options := _dropped_options(old, new):
            found.dropped_options.append(DroppedOptions(new_names.sure_name(new), options))
    added = (each for each in after.reading_order if each.key not in continued)
    found.added = [_named(after, new_names, each) for each in added]
    found.shares_no_question = bool(found.dropped) and all(key in _AUTOMATIC or key[0] == "_" for key in continued)
    return found


def _named(form: Form, names: QuestionNames, question: Question) -> NamedQuestion:
    return NamedQuestion(names.sure_name(question), without_markup(form, question.text))


def type_name(question: Question) -> str:
    """A question's type, with the input of its one box."""
    typed = question.type in BOX_TYPES and not question.options
    return f"{question.type} ({question.input})" if typed else question.type


def _dropped_options(old: Question, new: Question) -> list[str]:
    options = [key for key in old.option_positions if key not in new.option_positions]
    return options + [key for key in old.column_positions if key not in new.column_positions]
