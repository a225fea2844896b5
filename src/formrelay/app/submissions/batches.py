"""Takes in many records at once: in their order, in one transaction, each accepted or refused by itself.

They are an import, so a type of destination that sends no history gets nothing of them.
"""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from formrelay.app.access import Caller, find_form
from formrelay.app.submissions import history
from formrelay.app.submissions.field_intake import FieldIntake
from formrelay.app.submissions.history import Receipt
from formrelay.app.submissions.intake import Intake, Prepared
from formrelay.app.submissions.json_body import JsonBody
from formrelay.base.errors import BadContent, Conflict, Forbidden, FormrelayError, TooLarge
from formrelay.base.limits import Limits
from formrelay.delivery import enqueue
from formrelay.formats.xforms.instance import INCOMPLETE
from formrelay.forms.uploads import Upload
from formrelay.store.engine.pages import Page, Paging
from formrelay.store.engine.transaction import Transaction, undone, undone_if_refused
from formrelay.store.files.changes import write_with_files
from formrelay.store.opening import Store
from formrelay.store.queries import deliveries, kobo_records, submissions
from formrelay.store.queries.kobo_records import KoboRecord
from formrelay.store.queries.revisions import LARGE_BYTES

Kind = Literal["submission", "row", "instance", "kobo", "surveyjs"]

MOST_RECORDS = 200
"""The size of the writer's largest commit, so that a batch delays other intake no more than many requests do."""

_REFUSALS = (BadContent, Conflict, Forbidden, TooLarge)


class Item(Struct, frozen=True):
    kind: Kind
    body: Upload
    files: list[Upload]
    as_json: JsonBody  # the body, for the kinds of record that may hold files themselves
    origin: str | None = None  # where a record with no key comes from, such as a file's digest and a line in it


class Outcome(Struct, frozen=True):
    receipt: Receipt | None = None
    refusal: FormrelayError | None = None
    deliveries: Sequence[tuple[int, str]] = ()  # destination and event; told only by a dry run


class Batches:
    def __init__(self, store: Store, intake: Intake, field_intake: FieldIntake, limits: Limits) -> None:
        self._store = store
        self._intake = intake
        self._field_intake = field_intake
        self._limits = limits

    async def submit(self, caller: Caller, form_name: str, items: Sequence[Item]) -> list[Outcome]:
        prepared = await self._prepare(caller, form_name, items)
        uploads = [upload for each in prepared if isinstance(each, Prepared) for upload in each.uploads]

        def accept(tx: Transaction) -> list[Outcome]:
            return [_accept(tx, each) for each in prepared]

        return await write_with_files(self._store, caller.owner_id, uploads, accept, slow=_is_slow(prepared))

    async def check(self, caller: Caller, form_name: str, items: Sequence[Item]) -> list[Outcome]:
        """Check only that each record can be read against the form and its data models."""
        prepared = await self._prepare(caller, form_name, items)
        return [Outcome(refusal=None if isinstance(each, Prepared) else each) for each in prepared]

    async def dry_run(self, caller: Caller, form_name: str, items: Sequence[Item]) -> list[Outcome]:
        """Do all that `submit` does and undo it, so that a dry run and a real run cannot disagree."""
        if caller.scope != "admin":
            raise Forbidden("A dry run tells what each destination would get, so it needs an admin token.")
        prepared = await self._prepare(caller, form_name, items)

        def rehearse(tx: Transaction) -> list[Outcome]:
            outcomes = []
            with undone(tx):
                for each in prepared:
                    mark, outcome = deliveries.last_number(tx), _accept(tx, each)
                    if outcome.receipt:
                        made = deliveries.made_since(tx, outcome.receipt.respondent_id, mark)
                        outcome = Outcome(outcome.receipt, deliveries=made)
                    outcomes.append(outcome)
            return outcomes

        return await self._store.database.write(caller.owner_id, rehearse, slow=_is_slow(prepared))

    async def kobo_records(self, caller: Caller, form_name: str, paging: Paging) -> Page[KoboRecord]:
        """List the records that have come from Kobo, so that a client needs to send only the difference."""
        return await self._store.database.read(
            lambda tx: kobo_records.page(tx, find_form(tx, caller, form_name).id, paging), slow=True
        )

    async def _prepare(self, caller: Caller, form_name: str, items: Sequence[Item]) -> list[Prepared | FormrelayError]:
        """Prepare records until their answers reach the size limit, since a few bytes can look up megabytes."""
        form = await self._store.database.read(partial(find_form, caller=caller, name=form_name))
        prepared: list[Prepared | FormrelayError] = []
        held = 0
        for item in items:
            if held >= self._limits.answers_bytes:
                break
            try:
                one = await self._prepare_one(caller, form_name, item)
                if item.origin:
                    one = replace(one, accept=partial(_accept_once, form.id, item.origin, one))
                prepared.append(one)
                held += one.size
            except _REFUSALS as error:
                prepared.append(error)
            await asyncio.sleep(0)  # reading from SQLite never gives way by itself
        return prepared

    async def _prepare_one(self, caller: Caller, form_name: str, item: Item) -> Prepared:
        if item.kind in ("instance", "kobo"):
            self._limits.check("answers_bytes", item.body.size, "The record")
        if item.files and item.kind in ("kobo", "surveyjs"):
            raise BadContent(f'A {item.kind} record holds or links its own files. Send no "file" part after it.')
        match item.kind:
            case "submission" | "row":
                return await self._intake.prepare(
                    caller, form_name, item.as_json, item.files, is_row=item.kind == "row"
                )
            case "instance":
                incomplete = any(file.name == INCOMPLETE for file in item.files)
                return await self._field_intake.instance(
                    caller, form_name, item.body.read(), item.files, None, incomplete, imported=True
                )
            case "kobo":
                return await self._field_intake.kobo_record(caller, form_name, item.body.read())
            case "surveyjs":
                return await self._field_intake.surveyjs_result(caller, form_name, item.as_json, None)


def _is_slow(prepared: Sequence[Prepared | FormrelayError]) -> bool:
    taken = [each for each in prepared if isinstance(each, Prepared)]
    return any(each.slow for each in taken) or sum(each.size for each in taken) > LARGE_BYTES


def _accept_once(form_id: int, origin: str, prepared: Prepared, tx: Transaction) -> Receipt:
    """Accept a record unless one has come from its origin. The origin is kept like a key, but is never shown."""
    key = f"origin\n{origin}"
    if earlier := history.by_key(tx, form_id, key):
        return history.known(earlier)
    receipt = prepared.accept(tx)
    if submission := submissions.get(tx, receipt.respondent_id):
        submissions.add_key(tx, submission, key, b"")
    return receipt


def _accept(tx: Transaction, prepared: Prepared | FormrelayError) -> Outcome:
    if not isinstance(prepared, Prepared):
        return Outcome(refusal=prepared)
    try:
        with undone_if_refused(tx), enqueue.as_history(tx):
            return Outcome(prepared.accept(tx))
    except _REFUSALS as error:
        return Outcome(refusal=error)
