"""Lists of choices, and the questions that offer them."""

from collections.abc import Iterable

from formrelay.forms.model import Option, Question, QuestionType

_TYPES: dict[str, tuple[QuestionType, QuestionType]] = {  # plain, and with the appearance `minimal`
    "select1": ("PICK_ONE", "DROPDOWN"),
    "select": ("CHECKBOX", "LISTBOX"),
    "rank": ("RANKING", "RANKING"),
}
SELECT_CONTROLS = frozenset(_TYPES)


def distinct_options(listed: Iterable[Option]) -> tuple[Option, ...]:
    """A cascading list may repeat a name. That is one option, with what all its rows agree on."""
    options: dict[str, Option] = {}
    for option in listed:
        if option.key and (first := options.setdefault(option.key, option)) != option:
            text = option.text if option.text == first.text else option.key
            options[option.key] = Option(option.key, text, option.weight if option.weight == first.weight else None)
    return tuple(options.values())


def select_question(path: str, text: str, control: str, appearance: str, options: tuple[Option, ...]) -> Question:
    """A select whose choices cannot be known here, such as those of a file that did not come, is a text box."""
    if not options:
        return Question(path, "SINGLE_LINE", text, path=path)
    return Question(path, _TYPES[control]["minimal" in appearance.lower().split()], text, options, path=path)
