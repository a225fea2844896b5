"""Fills a destination's templates for a message. A type lists them in `DestinationType.templates`."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from weakref import WeakValueDictionary

from formrelay.destinations.interface import AnyMessage
from formrelay.payloads.templates import Piece, Template, workers

_T = TypeVar("_T")
_THREADS = 4
_threads = ThreadPoolExecutor(_THREADS, "formrelay-templates")
_turns: WeakValueDictionary[tuple[object, ...], asyncio.Semaphore] = WeakValueDictionary()


def fill(template: Template, message: AnyMessage) -> list[Piece]:
    """A filled template, or a `TemplateFault`. It blocks, as a preview may: a session calls it `in_turn`."""
    settings = message.settings
    stable_keys = settings.template_keys.get(template.place, {})
    return workers.fill(template, message.revision, message.event, message.links, settings.only, stable_keys)


async def in_turn(owner_id: int, destination_id: int | None, work: Callable[[], _T]) -> _T:
    """Do work on templates in a thread. `destination_id` is None for previews and the checks of saving.

    A destination has one thread at a time and an owner half of them, so slow templates leave threads for others.
    """
    loop = asyncio.get_running_loop()
    async with (
        _turns.setdefault((loop, owner_id, destination_id), asyncio.Semaphore(1)),
        _turns.setdefault((loop, owner_id), asyncio.Semaphore(_THREADS // 2)),
    ):
        return await loop.run_in_executor(_threads, work)


def joined(pieces: Sequence[Piece]) -> str:
    return "".join(piece.text for piece in pieces)
