"""Makes each action in the console happen once, however often its request arrives.

An action is recorded in the same transaction as its first change, so the record exists exactly if the change does:
after a crash, and for every node. A request that changes nothing, such as a preview or a refusal, leaves no record.
"""

import asyncio
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import msgspec
from cryptography.exceptions import InvalidTag
from msgspec import Struct, field

from formrelay.base.clock import MINUTE, Clock
from formrelay.base.errors import Conflict, NotFound, Unavailable
from formrelay.store.engine.transaction import Transaction
from formrelay.store.opening import Store
from formrelay.store.queries import actions
from formrelay.store.queries.actions import StoredAction

OUTCOME_LIFETIME = 15 * MINUTE

_POLLS = 100
_POLL_SECONDS = 0.05


class Outcome(Struct, frozen=True):
    """The reply to an action: a redirect with its message, or a page."""

    location: str = ""
    message: str = ""
    page: str = ""


class Action(Struct):
    """One request to do something."""

    owner_id: int
    page: bytes  # stands for one showing of a page, and the address that it posted to
    address: str  # stands for the session, and that address
    content: str  # stands for the posted values
    seen: int  # the number of the newest action whose reply reached this browser
    page_is_waiting: bool  # a script posted it, and would have left the page if it had had a reply
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    number: int | None = None  # set once it has changed something
    stopped: bool = False  # it tried a change, and was found to be a repeat


class Actions:
    def __init__(self, store: Store, clock: Clock) -> None:
        self._database = store.database
        self._keys = store.keys
        self._clock = clock
        self._under_way: set[str] = set()

    async def repeated_by(self, action: Action) -> StoredAction | None:
        return await self._database.read(partial(self._repeated_by, action))

    def _repeated_by(self, action: Action, tx: Transaction) -> StoredAction | None:
        """The earlier action that this one repeats. Other values are a new action only after its reply was seen."""
        earlier = actions.newest_of_page(tx, action.owner_id, action.page)
        if earlier and (earlier.content == action.content or earlier.number > action.seen or action.page_is_waiting):
            return earlier
        # The Back button, pressed on the browser's error page, loads the form as a new page.
        earlier = actions.newest_at_address(tx, action.owner_id, action.address)
        return earlier if earlier and earlier.number > action.seen and self._is_recent(earlier) else None

    @contextmanager
    def once(self, action: Action) -> Iterator[None]:
        """Inside the block, this task's first change records the action. If it is a repeat, every change is refused."""

        def guard(change: Callable[[Transaction], Any], tx: Transaction) -> Any:
            if actions.get(tx, action.owner_id, action.id):
                return change(tx)
            if action.stopped or self._repeated_by(action, tx):
                action.stopped = True
                raise Conflict("This was sent before.")
            result = change(tx)
            if tx.has_written:
                action.number = actions.add(
                    tx, action.owner_id, action.id, action.page, action.address, action.content, self._clock.now()
                )
            return result

        with self._database.guarding_writes(guard):
            yield

    @contextmanager
    def under_way(self, action: Action) -> Iterator[None]:
        self._under_way.add(action.id)
        try:
            yield
        finally:
            self._under_way.remove(action.id)

    async def end(self, action: Action, outcome: Outcome | None) -> None:
        """Keep an action's outcome for its repeats. One that failed on the way has none."""

        def end(tx: Transaction) -> None:
            may_show_erased = outcome and outcome.page and actions.met_erasure(tx, action.id)
            sealed = self._keys.encrypt(msgspec.json.encode(outcome)) if outcome and not may_show_erased else None
            actions.end(tx, action.id, sealed)

        with suppress(Unavailable):  # the action is done, and its reply must say so
            await self._database.write(action.owner_id, end)

    async def forget(self, action: Action) -> None:
        """Let an action be sent again that was refused after its first change, as a data model with a bad row is."""
        with suppress(Unavailable):
            await self._database.write(action.owner_id, partial(actions.remove, action_id=action.id))

    async def of_page(self, owner_id: int, page: bytes) -> StoredAction | None:
        return await self._database.read(partial(actions.newest_of_page, owner_id=owner_id, page=page))

    async def when_ended(self, owner_id: int, action_id: str) -> StoredAction | None:
        """An action, after a short wait for its end. None if it was refused."""
        for _ in range(_POLLS):
            may_be_running = action_id in self._under_way or not self._database.backend.embedded
            found = await self._database.read(partial(actions.get, owner_id=owner_id, action_id=action_id))
            if not found or found.ended or not may_be_running or not self._is_recent(found):
                break
            await asyncio.sleep(_POLL_SECONDS)
        return found

    def outcome(self, stored: StoredAction) -> Outcome | None:
        if stored.outcome is None or not self._is_recent(stored):
            return None
        return msgspec.json.decode(self._keys.decrypt(stored.outcome), type=Outcome)

    def seal(self, content: bytes) -> bytes:
        """Encrypt what a browser carries from one page to the next."""
        return self._keys.encrypt(content)

    def unseal(self, sealed: bytes) -> bytes:
        try:
            return self._keys.decrypt(sealed)
        except (InvalidTag, ValueError):
            raise NotFound("This address is not complete.") from None

    def _is_recent(self, stored: StoredAction) -> bool:
        return stored.created_at > self._clock.now() - OUTCOME_LIFETIME
