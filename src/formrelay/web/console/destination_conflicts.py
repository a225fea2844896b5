"""Finds what others changed in a destination after its page was opened, so that saving erases nothing."""

import msgspec

from formrelay.app.destinations.configuration import ShownDestination
from formrelay.destinations import registry
from formrelay.forms.model import Form
from formrelay.web.console.destination_fields import as_fields
from formrelay.web.console.destination_words import labels_of
from formrelay.web.console.posted import Fields


def as_seen(destination: ShownDestination, form: Form) -> str:
    """What a page holds when it is opened. It is posted back, to tell whether the destination has changed since."""
    return msgspec.json.encode(as_fields(destination, form).pairs).decode()


def changed_since_opened(
    typed: Fields, stored: ShownDestination, form: Form
) -> tuple[list[tuple[str, str, str]], Fields]:
    """What others changed since the page was opened, as label, old and new; and the page with those changes in it.

    A control that was also changed on this page keeps what was typed.
    """
    now = as_fields(stored, form)
    try:
        seen = Fields(msgspec.json.decode(typed.text("seen"), type=list[tuple[str, str]]))
    except msgspec.DecodeError:
        return [], typed
    changed = [name for name in dict(seen.pairs + now.pairs) if seen.all(name) != now.all(name)]
    theirs = {name for name in changed if _texts(typed, name) == _texts(seen, name)}
    if any(name.endswith("_name") and name not in theirs for name in changed):  # a header's name and value go together
        theirs = {name for name in theirs if not name.endswith("_value")}
    merged = [pair for pair in typed.pairs if pair[0] not in theirs] + [pair for pair in now.pairs if pair[0] in theirs]
    labels = labels_of(stored.type) | {
        f"{each.setting.flag}_name": each.setting.label for each in stored.type.fields.values()
    }
    keys = {str(question.id): question.key for question in form.reading_order}

    def words(fields: Fields, name: str) -> str:
        is_questions = name in registry.FIELDS and registry.any_field(name).shape == "questions"
        return ", ".join(keys.get(text, text) if is_questions else text for text in _texts(fields, name))

    return [(labels[name], words(seen, name), words(now, name)) for name in changed if name in labels], Fields(merged)


def _texts(fields: Fields, name: str) -> list[str]:
    is_switch = name in registry.FIELDS and registry.any_field(name).shape == "switch"
    return ["yes" if is_switch else text.strip().replace("\r\n", "\n") for text in fields.all(name) if text.strip()]
