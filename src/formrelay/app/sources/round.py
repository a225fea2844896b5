"""One round of a source: the form's versions, then its records page by page, then those that the tool has deleted."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import aclosing, nullcontext
from functools import partial
from typing import Any, cast

from msgspec import Struct
from msgspec.structs import replace

from formrelay.app.access import Caller, find_form
from formrelay.app.forms.publishing import Forms, FormVersion
from formrelay.app.sources.fetching import Wanted, fetch_all
from formrelay.app.sources.records import Pulled, accept_pulled, with_fetched_files
from formrelay.app.sources.versions import VersionPublisher
from formrelay.app.submissions.accepting import Prepared
from formrelay.app.submissions.editing import erase_submission
from formrelay.app.submissions.field_intake import FieldIntake, best_fitting
from formrelay.base.background import Background
from formrelay.base.errors import BadContent, Conflict, TooLarge
from formrelay.base.threads import run_in_thread
from formrelay.delivery import enqueue
from formrelay.formats.record import Record
from formrelay.sources.interface import Connection, Page, Tool
from formrelay.sources.scheduler import Superseded, still_claimed
from formrelay.store.engine.transaction import Transaction, undone_if_refused
from formrelay.store.files.changes import erase, write_with_files
from formrelay.store.opening import Store
from formrelay.store.queries import forms, origins, sources, submissions
from formrelay.store.queries.forms import StoredForm
from formrelay.store.queries.origins import IN_FULL_ROUNDS, Origin
from formrelay.store.queries.sources import Source

MOST_NAMED = 100

_RECORDS_AT_A_TIME = 200  # in one transaction, as in a batch from the API
_FILES_AT_A_TIME = 40  # they wait on disk until their records are stored
_DELETIONS_AT_A_TIME = 50
_MOST_TRIES = 5  # in ordinary rounds. After that, only full rounds try a record again
_REFUSALS = (BadContent, Conflict, TooLarge)


class Services(Struct, frozen=True):
    store: Store
    forms: Forms
    field_intake: FieldIntake
    background: Background


class Round:
    def __init__(self, services: Services, source: Source, tool: Tool, connection: Connection) -> None:
        assert source.status.current_round
        self._services = services
        self._database = services.store.database
        self._clock = services.background.clock
        self._source = source
        self._tool = tool
        self._connection = connection
        self._caller = Caller(source.owner_id, source_id=source.id)
        self._number = source.status.round
        self._is_full = source.status.current_round.full
        self._deletes = source.settings.delete or source.status.delete_asked
        self._form_stamp = source.status.form_stamp
        self._versions: dict[str, int] = {}  # by what the tool calls them
        self._unknown_versions: set[str] = set()
        self._is_done = True  # false once a record was left that the next round must list again

    async def run(self) -> bool:
        sees_all, complete = await self._follow_form(), True
        pages = self._connection.pages(None if self._is_full else self._source.status.cursor)
        async with aclosing(cast(Any, pages)):
            async for page in pages:
                await self._take_page(page)
                complete &= page.complete

        def note_listing(tx: Transaction) -> None:
            self._count(tx, Counter(), complete=complete, sees_all=sees_all)
            if self._is_full and complete and sees_all:
                origins.mark_unseen_gone(tx, self._source.id, self._number)

        await self._database.write(self._source.owner_id, note_listing, slow=self._is_full)
        if self._deletes and complete and sees_all:
            await self._delete_gone()
        return self._is_done

    async def _follow_form(self) -> bool:
        """Publish what the tool has deployed since the last look. Says whether the account sees all records."""
        remote, source = await self._connection.form(), self._source
        if remote.stamp != self._form_stamp:
            publisher = VersionPublisher(
                self._database,
                self._services.forms,
                self._clock,
                self._tool,
                self._connection,
                self._caller,
                source.form_key,
                source.settings.language,
                partial(still_claimed, claimed=source),
            )
            await publisher.publish(strict=False)
            self._form_stamp = remote.stamp

            def note(tx: Transaction) -> None:
                now, stamp = still_claimed(tx, source), remote.stamp if publisher.is_done else None
                status = replace(now.status, form_stamp=stamp, form_problems=tuple(publisher.problems))
                sources.put(tx, replace(now, status=status))

            await self._database.write(source.owner_id, note)
        self._versions = {}
        return remote.sees_all

    async def _take_page(self, page: Page) -> None:
        if self._services.background.stopping:
            raise Superseded  # the source stays due, so the next start continues
        entries = {entry.key: entry for entry in page.entries}
        stored = await self._database.read(lambda tx: origins.find(tx, self._source.id, list(entries)), slow=True)
        known, changed, wanted = list[int](), list[Origin](), list[Wanted]()
        for key, entry in entries.items():
            origin = stored.get(key) or Origin(key, self._number)
            stamp = entry.stamp + ("+files" if entry.files and self._source.settings.files else "")
            if entry.deleted:
                if origin.id and origin.state == "listed":
                    changed.append(replace(origin, state="gone", problem=None))
            elif origin.id and self._is_current(origin, stamp):
                known.append(origin.id)
                if origin.state == "gone" or (origin.is_deleted and origin.problem):
                    changed.append(replace(origin, state="listed", problem=None, seen_round=self._number))
            else:
                wanted.append(Wanted(entry, origin, stamp))
        batches = list(_batches(wanted))
        for batch in batches[:-1]:
            await self._take_batch(batch, None, (), ())
        await self._take_batch(batches[-1], page, known, changed)

    def _is_current(self, origin: Origin, stamp: str) -> bool:
        if origin.state == "deleted":
            return False
        if origin.is_deleted:  # by a person, so it does not come back
            return True
        can_wait = origin.tries in (IN_FULL_ROUNDS, _MOST_TRIES) and not self._is_full
        return origin.stamp == stamp and (not origin.tries or can_wait)

    async def _take_batch(
        self, batch: list[Wanted], ends: Page | None, known: Sequence[int], changed: Sequence[Origin]
    ) -> None:
        """Store some records. The last of a page commit with its cursor, and with what it says of the others."""
        source = self._source
        async with self._connection.client.scratch() as scratch:
            prepared: list[Prepared | None] = []
            if batch:
                await fetch_all(self._connection, batch, scratch, with_files=source.settings.files)
                await run_in_thread(lambda: [each.parse() for each in batch])  # type: ignore[func-returns-value]
                await self._find_versions({each.parsed.version or "" for each in batch if each.parsed})
                prepared = await self._database.read(partial(self._prepare_all, batch), slow=True)
                self._is_done &= not any(each.may_work_later and _tries(each) < _MOST_TRIES for each in batch)

            def store(tx: Transaction) -> None:
                still_claimed(tx, source)
                with enqueue.as_history(tx) if source.status.last_success_at is None else nullcontext():
                    counts = Counter(self._accept(tx, each, ready) for each, ready in zip(batch, prepared, strict=True))
                counts["known"] += len(known)
                if self._is_full:
                    origins.mark_seen(tx, known, self._number)
                for origin in changed:
                    origins.put(tx, source.id, origin)
                self._count(tx, counts, ends)

            uploads = [upload for each in prepared if each for upload in each.uploads]
            slow = len(batch) + len(changed) > 10 or self._is_full or any(each and each.slow for each in prepared)
            await write_with_files(self._services.store, source.owner_id, uploads, store, slow=slow)

    async def _find_versions(self, names: set[str]) -> None:
        """A record may name a version that was deployed after the round began."""
        if not self._versions:
            await self._read_versions()
        if unknown := names - self._versions.keys() - self._unknown_versions:
            await self._follow_form()
            await self._read_versions()
            self._unknown_versions |= unknown

    async def _read_versions(self) -> None:
        history = await self._database.read(lambda tx: forms.history(tx, self._source.form_id), slow=True)
        self._versions = {each.source_version or "": each.version for each in history}

    def _prepare_all(self, batch: Sequence[Wanted], tx: Transaction) -> list[Prepared | None]:
        stored = find_form(tx, self._caller, str(self._source.form_id))
        return [self._prepare(tx, stored, wanted) for wanted in batch]

    def _prepare(self, tx: Transaction, stored: StoredForm, wanted: Wanted) -> Prepared | None:
        parsed, fetched = wanted.parsed, wanted.fetched
        if parsed is None or fetched is None:
            return None

        def read(tx: Transaction) -> tuple[FormVersion, Record]:
            number = self._versions.get(parsed.version or "", stored.version)
            named = FormVersion(stored, number, forms.definition(tx, stored.id, number))
            version = best_fitting(tx, named, parsed.nodes)
            return version, with_fetched_files(parsed.read(version.form), version.form, wanted.files)

        drops_files = self._source.settings.delete and not wanted.lacks_files
        accept = partial(accept_pulled, Pulled(self._tool, wanted.origin, parsed, drops_files))
        try:
            return self._services.field_intake.prepared(
                tx, self._caller, fetched.body, fetched.content_type, read, accept
            )
        except _REFUSALS as error:
            wanted.refusal = error
            return None

    def _accept(self, tx: Transaction, wanted: Wanted, prepared: Prepared | None) -> str:
        """Store a record and its origin, and give the count that it adds to."""
        origin, refusal = replace(wanted.origin, seen_round=self._number, stamp=wanted.stamp), wanted.refusal
        if prepared:
            try:
                with undone_if_refused(tx):
                    receipt = prepared.accept(tx)
            except _REFUSALS as error:
                refusal = error
            else:
                tries = IN_FULL_ROUNDS if wanted.lacks_files else 0
                origin = replace(origin, respondent_id=receipt.respondent_id, state="listed", refused=False)
                origin = replace(origin, files_stamp=wanted.files_stamp, tries=tries, problem=wanted.problem)
                origins.put(tx, self._source.id, origin)
                return receipt.result
        origin = replace(origin, state="listed") if origin.state == "gone" else origin
        origins.put(tx, self._source.id, replace(origin, tries=_tries(wanted), problem=str(refusal), refused=True))
        return "refused"

    def _count(self, tx: Transaction, more: Counter[str], ends: Page | None = None, **facts: Any) -> None:
        source = still_claimed(tx, self._source)
        status, counts = source.status, source.status.current_round
        assert counts
        counts = replace(counts, **{name: getattr(counts, name) + number for name, number in more.items()}, **facts)
        if ends:
            counts = replace(counts, total=ends.total)
            if self._is_done and ends.cursor is not None:
                status = replace(status, cursor=ends.cursor)
        sources.put(tx, replace(source, status=replace(status, current_round=counts)))

    async def _delete_gone(self) -> None:
        """Deleting cannot be undone, so the tool is asked for each record itself."""
        some_gone, after = partial(origins.gone, source_id=self._source.id, most=_DELETIONS_AT_A_TIME), 0
        while gone := await self._database.read(partial(some_gone, after=after)):
            after = gone[-1].id or 0
            still_there = {each.key for each in gone if await self._connection.has(each.key)}
            # An account that has just lost its access is also told that there is no such record.
            if not (await self._connection.form()).sees_all:
                return
            await erase(
                self._services.store, self._source.owner_id, partial(self._delete, gone, still_there), slow=True
            )

    def _delete(self, gone: Sequence[Origin], still_there: set[str], tx: Transaction) -> None:
        source, deleted = still_claimed(tx, self._source), []
        for origin in gone:
            submission = submissions.get(tx, origin.respondent_id or 0)
            if origin.key in still_there:
                origins.put(tx, source.id, replace(origin, state="listed"))
            elif submission and not submission.deleted:
                erase_submission(tx, self._caller, submission, None, self._clock.now())
                origins.put(tx, source.id, replace(origin, state="deleted", stamp="", files_stamp=None))
                deleted.append(origin.key)
        assert source.status.current_round
        named = [*source.status.current_round.deleted_ids, *deleted][:MOST_NAMED]
        self._count(tx, Counter(deleted=len(deleted)), deleted_ids=named)


def _tries(wanted: Wanted) -> int:
    if not wanted.may_work_later:
        return IN_FULL_ROUNDS
    before = max(wanted.origin.tries, 0) if wanted.origin.stamp == wanted.stamp else 0
    return min(before + 1, _MOST_TRIES)


def _batches(wanted: Sequence[Wanted]) -> Iterator[list[Wanted]]:
    """The records in their order, in batches. There is always a last one, which may be empty."""
    batch: list[Wanted] = []
    files = 0
    for each in wanted:
        if len(batch) == _RECORDS_AT_A_TIME or files >= _FILES_AT_A_TIME:
            yield batch
            batch, files = [], 0
        batch.append(each)
        files += each.entry.files
    yield batch
