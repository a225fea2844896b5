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

    async def origins(self, owner_id: int, revisions: Sequence[Revision]) -> dict[tuple[int, int], Origin]:
        """Who made revisions that a caller has read, by RespondentID and revision."""
        return await self._database.read(lambda tx: _origins(tx, owner_id, revisions), slow=True)


def source_name(source: Source) -> str:
    return f"{source.form_name} from {TOOLS[source.settings.type].title}"


def _origins(tx: Transaction, owner_id: int, revisions: Sequence[Revision]) -> dict[tuple[int, int], Origin]:
    """A revision without a member or token is the server's own, a source's, or older than members and sources.

    A form has one source at a time, so the time at which a revision was stored tells which source that was.
    """
    recorded = activity_log.origins(tx, {each.respondent_id for each in revisions})
    source_of = cache(partial(sources.of_form, tx))
    first_source_at = cache(partial(activity_log.first_source_at, tx, owner_id))

    def complete(revision: Revision) -> Origin:
        origin = recorded.get((revision.respondent_id, revision.number), Origin())  # it may have just been deleted
        if origin.member or origin.token:
            return origin
        if revision.comment == RENUMBERED:
            return replace(origin, server=True)
        if (source := source_of(revision.form_id)) and source.created_at <= origin.stored_at:
            return replace(origin, source=SourceLabel(source.id, source_name(source)))
        if (since := first_source_at()) and since <= origin.stored_at:
            return replace(origin, source=SourceLabel(None, None))
        return origin

    return {(each.respondent_id, each.number): complete(each) for each in revisions}
