"""Which event a destination gets, decided by what it was last sent."""

from collections.abc import Collection
from typing import Literal, get_args

Event = Literal["created", "modified", "deleted"]
EVENTS: tuple[Event, ...] = get_args(Event)


def change(held_revision: int | None, revision: int, matches: bool) -> Event | None:
    """What makes a destination's copy true. `held_revision` is None if it has no copy."""
    if not matches:
        return None if held_revision is None else "deleted"
    if held_revision is None:
        return "created"
    return "modified" if held_revision < revision else None


def event_to_send(event: Event, revision: int, events: Collection[Event]) -> Event | None:
    """A destination that does not take `created` still gets `modified` for every matching edit."""
    if event == "created" and event not in events and revision > 1:
        event = "modified"
    return event if event in events else None


def event_to_repeat(revision: int, events: Collection[Event] = EVENTS) -> Event:
    """The event under which a copy that the destination already has is sent again."""
    return "modified" if revision > 1 and "modified" in events else "created"
