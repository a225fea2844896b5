"""Runs formrelay with a planted bug, to show that a check can fail. The arguments are its name and a command.

Only the edges of formrelay are patched: the web application, the HTTP client and the destinations' sessions.
"""

import os
import sys
import uuid
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import msgspec
from msgspec.structs import replace

_ONE_IN = 100


def _sometimes() -> Callable[[], bool]:
    calls = count(1)
    return lambda: next(calls) % _ONE_IN == 0


def _around(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Make each call of a method go to `wrapper`, which gets the real method first."""
    real = getattr(owner, name)
    setattr(owner, name, lambda self, *arguments: wrapper(partial(real, self), *arguments))


def _around_http(wrapper: Callable[..., Any]) -> None:
    from formrelay.net.http import HttpClient

    _around(HttpClient, "send", wrapper)


def _session(kind: str) -> type:
    from formrelay.destinations.files.file_type import FileSession
    from formrelay.destinations.types.postgresql.session import TableSession
    from formrelay.destinations.types.sender import _Session

    return {"http": _Session, "tables": TableSession, "mirror": FileSession}[kind]


def _lose_submissions() -> None:
    from formrelay.web import application

    create_app, is_due = application.create_app, _sometimes()

    async def forgetful(app: Any, scope: Any, receive: Any, send: Any) -> Any:
        if not (scope.get("method") == "POST" and scope["path"].endswith("/submissions") and is_due()):
            return await app(scope, receive, send)
        await receive()
        made_up = uuid.uuid4()
        body = msgspec.json.encode({"id": made_up, "respondent_id": -(made_up.int % 10**9), "revision": 1})
        await send({"type": "http.response.start", "status": 201, "headers": [(b"content-length", b"%d" % len(body))]})
        return await send({"type": "http.response.body", "body": body})

    application.create_app = lambda *arguments: partial(forgetful, create_app(*arguments))


def _lose_deliveries() -> None:
    from formrelay.net.outcomes import Outcome

    is_due = _sometimes()

    async def send(real: Any, request: Any) -> Any:
        return Outcome(200) if is_due() else await real(request)

    _around_http(send)


def _swap_deliveries() -> None:
    from formrelay.net.outcomes import Outcome

    is_due, held_back = _sometimes(), {}

    async def send(real: Any, request: Any) -> Any:
        if request.url not in held_back and is_due():
            held_back[request.url] = request
            return Outcome(200)
        earlier, outcome = held_back.pop(request.url, None), await real(request)
        return await real(earlier) if earlier else outcome

    _around_http(send)


def _repeat_deliveries() -> None:
    is_due = _sometimes()

    async def send(real: Any, request: Any) -> Any:
        if is_due():
            await real(request)
        return await real(request)

    _around_http(send)


def _keep_old_answers(kind: str) -> None:
    first_answers: dict[int, Any] = {}

    def stale(message: Any) -> Any:
        revision = message.revision
        if message.event == "deleted":
            return message
        note = first_answers.setdefault(revision.respondent_id, revision.answers["note"])
        return replace(message, revision=replace(revision, answers=revision.answers | {"note": note}))

    _around(_session(kind), "send", lambda real, messages: real([stale(message) for message in messages]))


def _miss_deletions() -> None:
    from formrelay.destinations.retries import Result

    async def send(real: Any, messages: Any) -> Any:
        if all(message.event == "deleted" and message.revision.respondent_id % 10 == 0 for message in messages):
            return [Result("delivered")] * len(messages)
        return await real(messages)

    _around(_session("tables"), "send", send)
    _around(_session("mirror"), "send", send)


def _leak(make: Callable[[], object]) -> None:
    kept, is_due = [], _sometimes()

    def send(real: Any, request: Any) -> Any:
        if is_due():
            kept.append(make())
        return real(request)

    _around_http(send)


PLANTS: dict[str, Callable[[], None]] = {
    "lost-submission": _lose_submissions,
    "lost-delivery": _lose_deliveries,
    "swap": _swap_deliveries,
    "repeat": _repeat_deliveries,
    "stale-request": partial(_keep_old_answers, "http"),
    "stale-table": partial(_keep_old_answers, "tables"),
    "stale-mirror": partial(_keep_old_answers, "mirror"),
    "missed-deletion": _miss_deletions,
    "memory-leak": partial(_leak, lambda: b"x" * 2**20),
    "file-leak": partial(_leak, lambda: os.open(os.devnull, os.O_RDONLY)),
}

if __name__ == "__main__":
    from formrelay.cli import main

    PLANTS[sys.argv.pop(1)]()
    main()
