"""Checks a destination's templates when it is saved or previewed."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from formrelay.destinations.registry import type_of
from formrelay.destinations.settings import Settings
from formrelay.destinations.templating import in_turn
from formrelay.forms.model import Form
from formrelay.payloads.templates import Template
from formrelay.payloads.templates.checking import named_questions, try_out


def with_template_keys(settings: Settings, versions: Sequence[Form], before: Settings | None) -> Settings:
    """The settings with their `template_keys`. Bad syntax and unknown names are refused.

    A template that was the same `before` keeps its questions, even if another has taken the name of one since.
    """
    kept = {each: before.template_keys.get(each.place, {}) for each in _templates(before)} if before else {}
    keys = {
        each.place: kept[each] if each in kept else named_questions(each, versions) for each in _templates(settings)
    }
    return replace(settings, template_keys=keys)


async def try_templates(settings: Settings, form: Form, owner_id: int, before: Settings | None) -> None:
    """Refuse a changed template that fails on made-up answers. This may take seconds: hold no transaction."""
    tried = _templates(before) if before and before.only == settings.only else ()
    for template in _templates(settings):
        if template not in tried:
            keys = settings.template_keys[template.place]
            await in_turn(owner_id, None, partial(try_out, template, form, settings.only, keys))


def _templates(settings: Settings) -> Sequence[Template]:
    return type_of(settings).templates(settings)
