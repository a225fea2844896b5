"""The role that each operation needs. An operation that is not listed here is for admins alone.

An operation is a public method of one of `Relay`'s nouns whose first parameter is `caller`. `enforce` puts the check
before each of them, so a new one cannot be left unchecked. Which account's things it reaches is decided in `access`.
"""

import inspect
from collections.abc import Awaitable, Callable, Iterator
from functools import wraps
from typing import Any

from formrelay.app.access import Caller
from formrelay.app.without_urls import without_urls
from formrelay.store.queries.members import Role

_FOR_VIEWERS = {
    "blank_forms": "all xform media medium",
    "batches": "kobo_records",
    "deliveries": "page newer_than",
    "destinations": "counts",
    "form_downloads": "get",
    "forms": "get versions page",
    "members": "choose_alerts",
    "models": "get page",
    "overview": "forms form form_names",
    "rate_limit": "admit_bytes",  # each request's body passes through it
    "search": "count submissions count_matches",
    "exports": "start",
    "silence": "of_form",
    "submissions": "get page history",
}
# Viewers may call these too, but only admins get their results whole.
_HOLDING_URLS = {
    "deliveries": "get",
    "destinations": "get page",
    "overview": "status intake deliveries delivery",
    "queues": "get page alert alerts",
    "sources": "get page",
}
_FOR_EDITORS = {
    "batches": "submit check",
    "deliveries": "replay replay_queue replay_destination catch_up",
    "editing": "edit delete",
    "field_intake": "submit_instance submit_kobo_record submit_surveyjs_result instance kobo_record surveyjs_result",
    "intake": "submit prepare",
    "queues": "retry resume",
    "rate_limit": "slot admit",
    "search": "suggest",
}


def _names(table: dict[str, str]) -> set[str]:
    return {f"{noun}.{method}" for noun, methods in table.items() for method in methods.split()}


_WITHOUT_URLS = _names(_HOLDING_URLS)
ROLES: dict[str, Role] = {
    **dict.fromkeys(_names(_FOR_VIEWERS) | _WITHOUT_URLS, "viewer"),
    **dict.fromkeys(_names(_FOR_EDITORS), "editor"),
}


def operations(relay: object) -> Iterator[tuple[str, str]]:
    """The noun and the method of each operation."""
    for noun, service in vars(relay).items():
        for method, function in inspect.getmembers(type(service), inspect.isfunction):
            if not method.startswith("_") and [*inspect.signature(function).parameters][1:2] == ["caller"]:
                yield noun, method


def enforce(relay: object) -> None:
    for noun, method in operations(relay):
        service = getattr(relay, noun)
        setattr(service, method, _checked(f"{noun}.{method}", getattr(service, method)))


def _checked(name: str, operation: Callable[..., Any]) -> Callable[..., Any]:
    role, holds_urls = ROLES.get(name, "admin"), name in _WITHOUT_URLS

    @wraps(operation)
    def checked(caller: Caller, *arguments: Any, **options: Any) -> Any:
        caller.check_role(role)
        result = operation(caller, *arguments, **options)
        return _without_urls(result) if holds_urls and not caller.has_role("admin") else result

    return checked


async def _without_urls(result: Awaitable[Any]) -> Any:
    return without_urls(await result)
