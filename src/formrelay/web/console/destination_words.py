"""A destination's settings and refusals in the words of its page, not of the API."""

import re
from typing import Any

from formrelay.app.destinations.configuration import ShownDestination
from formrelay.destinations import registry
from formrelay.destinations.interface import AnyType
from formrelay.destinations.objects import all_flattened, outer_name
from formrelay.destinations.settings import Field
from formrelay.web.console.destination_fields import chosen_type
from formrelay.web.console.posted import Fields


def facts(destination: ShownDestination) -> list[tuple[str, str]]:
    """Each setting's label with its value in words, and no secret."""
    values = all_flattened(destination.fields) | {"events": destination.type.events(destination.settings)}
    replaced = {
        name for each in destination.type.fields.values() if values.get(each.name) for name in each.setting.replaces
    }
    shown = []
    for name, field in destination.type.fields.items():
        is_unused = name in replaced or (field.setting.inside and not field.hidden and values.get(name) is None)
        if name in values and name != "name" and not is_unused:
            shown.append((field.setting.label, _in_words(field, values[name])))
    return shown


def _in_words(field: Field, value: Any) -> str:
    if field.shape == "headers":
        return ", ".join(value) or "None"
    if field.hidden or value is None:
        return "Stored" if field.hidden else field.setting.if_blank
    if field.shape == "lines":
        return str(value)
    if field.shape == "switch":
        return "Yes" if value else "No"
    texts = dict(field.setting.choices)
    words = [texts.get(each) or str(each) for each in (value if isinstance(value, tuple) else [value])]
    if field.shape in ("number", "numbers"):
        return " ".join((", ".join(each.removesuffix(".0") for each in words), field.setting.unit)) if words else "None"
    return ", ".join(words)


def labels_of(own: AnyType) -> dict[str, str]:
    labels = {name: (own.fields.get(name) or registry.any_field(name)).setting.label for name in registry.FIELDS}
    return labels | {"url": "URL", "kind": "Kind", "when": "Condition", "auth": "Sign-in"}


def in_page_words(message: str, typed: Fields) -> str:
    """A refusal with the page's labels in place of the API's names."""
    labels = labels_of(chosen_type(typed))
    for field in map(registry.any_field, registry.FIELDS):
        if field.setting.inside:
            labels |= {field.place: field.setting.label, outer_name(field.name): field.setting.section}
    names = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
    message = re.sub(
        rf"^(?:auth\.)?({names})(\.[^ :]+)?:",
        lambda found: f"{labels[found[1]]}{(found[2] or '').replace('.', ', ', 1)}:",
        message,
    )
    message = re.sub(
        rf'(^|setting |needs a |needs |both |in |if )"({names})"',
        lambda found: f"{found[1]}“{labels[found[2]]}”",
        message,
    )
    return message.replace("use null to send", "select none to send")
