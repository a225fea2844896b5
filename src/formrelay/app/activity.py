"""Who did what. Each entry is written in the transaction of its change, so it exists exactly if the change does."""

from collections.abc import Sequence
from functools import cache, partial

from msgspec.structs import replace

from formrelay.app.access import Caller
from formrelay.delivery.enqueue import RENUMBERED
from formrelay.forms.answers import Revision
from formrelay.sources.registry import TOOLS
from formrelay.store.engine.database import Database
from formrelay.store.engine.pages import Page, Paging
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import activity_log, sources
from formrelay.store.queries.activity_log import Entry, Kind, Origin, SourceLabel
from formrelay.store.queries.sources import Source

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
        return await self._database.read(lambda tx: _origins(tx, revisions), slow=True)


def source_name(source: Source) -> str:
    return f"{source.form_name} from {TOOLS[source.settings.type].title}"


def _origins(tx: Transaction, revisions: Sequence[Revision]) -> dict[tuple[int, int], Origin]:
    """A revision that names no maker is the server's own, or is older than members and sources."""
    recorded = activity_log.origins(tx, {each.respondent_id for each in revisions})
    source_by_id = cache(partial(sources.get, tx))

    def complete(revision: Revision) -> Origin:
        origin = recorded.get((revision.respondent_id, revision.number), Origin())  # it may have just been deleted
        if origin.source:
            source = source_by_id(origin.source.id or 0)
            return replace(
                origin, source=SourceLabel(source.id, source_name(source)) if source else SourceLabel(None, None)
            )
        return replace(origin, server=not (origin.member or origin.token) and revision.comment == RENUMBERED)

    return {(each.respondent_id, each.number): complete(each) for each in revisions}
