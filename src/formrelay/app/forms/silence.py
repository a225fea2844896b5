"""Notices that nothing arrives: a form's `expect_every`, and when forms and tokens last received a submission."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from formrelay.alerts import form_alerts
from formrelay.app.access import Caller, find_form
from formrelay.app.activity import record
from formrelay.base.clock import Clock
from formrelay.base.errors import BadContent
from formrelay.base.exact_json import expect_whole_number
from formrelay.store.engine.database import Database
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import forms, silence
from formrelay.store.queries.silence import Expectation
from formrelay.store.queries.tokens import Token

_LONGEST_SECONDS = 366 * 86400


class Silence:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock

    async def expect(self, caller: Caller, form_name: str, given: Any) -> None:
        """Set the seconds after which a form's silence raises an alert. They count from now. None turns that off."""
        seconds = read_expect_every(given)

        def change(tx: Transaction) -> None:
            if (old := _of_form(tx, caller, form_name)).expect_every != seconds:
                silence.expect(tx, old.form_id, seconds, now := self._clock.now())
                record(tx, caller, now, "changed", "form", old.form_id, old.form_name, "expect_every")

        await self._database.write(caller.owner_id, change)

    async def of_form(self, caller: Caller, form_name: str) -> Expectation:
        return await self._database.read(lambda tx: _of_form(tx, caller, form_name))

    async def of_tokens(self, tokens: Iterable[Token]) -> dict[int, int | None]:
        """When a submission last came through each of some tokens, which the caller has been given."""
        return await self._database.read(
            lambda tx: {token.id: silence.last_received_through(tx, token.id) for token in tokens}, slow=True
        )

    async def alert_of_silence(self) -> None:
        now = self._clock.now()

        def needs_alert(found: Expectation) -> bool:
            return found.is_silent(now) and found.alerted_since != found.quiet_since

        def alert(form_id: int, tx: Transaction) -> None:
            found = silence.of_form(tx, form_id)
            if found and needs_alert(found) and (form := forms.get(tx, found.owner_id, form_id)):
                silence.mark_alerted(tx, found)
                form_alerts.silent(tx, form, found.quiet_since, now)

        for each in filter(needs_alert, await self._database.read(silence.of_everyone)):
            await self._database.write(each.owner_id, partial(alert, each.form_id))


def read_expect_every(given: Any) -> int | None:
    seconds = None if given is None else expect_whole_number(given, "expect_every")
    if seconds is not None and not 1 <= seconds <= _LONGEST_SECONDS:
        raise BadContent("expect_every: give seconds, from 1 to a year, or null for no alert.")
    return seconds


def _of_form(tx: Transaction, caller: Caller, form_name: str) -> Expectation:
    found = silence.of_form(tx, find_form(tx, caller, form_name).id)
    assert found
    return found
