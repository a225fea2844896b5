"""Who did what. Each entry is written in the transaction of its change, so it exists exactly if the change does."""

from collections.abc import Sequence

from formrelay.app.access import Caller
from formrelay.forms.answers import Revision
from formrelay.store.engine.database import Database
from formrelay.store.engine.pages import Page, Paging
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import activity_log
from formrelay.store.queries.activity_log import Entry, Kind, Origin

_LONGEST_NAME = 200


def record(
    tx: Transaction, caller: Caller, now: int, action: str, kind: Kind, id: int | str, name: str, detail: str = ""
) -> None:
    """Note that the caller did `action` to a thing. Entries are never erased: pass no answer, secret or full URL."""
    who = caller.email, caller.token_id, caller.token_name
    activity_log.add(tx, Entry(caller.owner_id, now, *who, action, kind, str(id), name[:_LONGEST_NAME], detail))


class Activity:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def page(self, caller: Caller, kind: Kind | None, paging: Paging) -> Page[Entry]:
        caller.check_all_forms()
        return await self._database.read(lambda tx: activity_log.page(tx, caller.owner_id, kind, paging), slow=True)

    async def origins(self, revisions: Sequence[Revision]) -> dict[tuple[int, int], Origin]:
        """Who made revisions that a caller has read, by RespondentID and revision."""
        respondent_ids = {each.respondent_id for each in revisions}
        found = await self._database.read(lambda tx: activity_log.origins(tx, respondent_ids), slow=True)
        deleted_meanwhile = {(each.respondent_id, each.number): Origin(None, None, None) for each in revisions}
        return deleted_meanwhile | found
