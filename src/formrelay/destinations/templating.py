"""Fills a destination's templates for a message. A type lists them in `DestinationType.templates`."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from weakref import WeakValueDictionary

from formrelay.destinations.interface import AnyMessage
from formrelay.payloads.templates import Piece, Template, workers

_T = TypeVar("_T")
_threads = ThreadPoolExecutor(4, "formrelay-templates")
_turns: WeakValueDictionary[tuple[asyncio.AbstractEventLoop, int], asyncio.Lock] = WeakValueDictionary()


def fill(template: Template, message: AnyMessage) -> list[Piece]:
    """A filled template, or a `TemplateFault`. It blocks, as a preview may: a session uses `filled`."""
    settings = message.settings
    stable_keys = settings.template_keys.get(template.place, {})
    return workers.fill(template, message.revision, message.event, message.links, settings.only, stable_keys)


async def filled(template: Template, message: AnyMessage) -> list[Piece]:
    return await in_turn(message.revision.form_id, lambda: fill(template, message))


async def in_turn(form_id: int, work: Callable[[], _T]) -> _T:
    """Do work on templates in a thread. A form has one at a time, so its slow templates leave threads for others."""
    loop = asyncio.get_running_loop()
    async with _turns.setdefault((loop, form_id), asyncio.Lock()):
        return await loop.run_in_executor(_threads, work)


def joined(pieces: Sequence[Piece]) -> str:
    return "".join(piece.text for piece in pieces)
