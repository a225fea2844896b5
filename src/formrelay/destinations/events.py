"""The events, and which of them a destination gets for a new revision."""

from collections.abc import Collection
from typing import Literal, get_args

Event = Literal["created", "modified", "deleted"]
EVENTS: tuple[Event, ...] = get_args(Event)


def change(queued_revision: int | None, revision: int, matches: bool) -> Event | None:
    """The event that follows those which were queued before. `queued_revision` is None if they leave no copy."""
    if not matches:
        return None if queued_revision is None else "deleted"
    if queued_revision is None:
        return "created"
    return "modified" if queued_revision < revision else None


def event_to_send(event: Event, revision: int, events: Collection[Event]) -> Event | None:
    """A destination that does not take `created` still gets `modified` for every matching edit."""
    if event == "created" and event not in events and revision > 1:
        event = "modified"
    return event if event in events else None


def event_to_repeat(revision: int, events: Collection[Event] = EVENTS) -> Event:
    """The event under which a copy that the destination already has is sent again."""
    return "modified" if revision > 1 and "modified" in events else "created"
