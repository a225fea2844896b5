"""Takes in many records at once: in their order, in one transaction, each accepted or refused by itself.

They are an import, so a type of destination that sends no history gets nothing of them.
"""

import asyncio
import time
from collections.abc import Sequence
from functools import partial
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from formrelay.app.access import Caller, find_form, look_up_form
from formrelay.app.submissions import history
from formrelay.app.submissions.accepting import REFUSALS, Accepting, Prepared
from formrelay.app.submissions.field_intake import FieldIntake
from formrelay.app.submissions.history import Receipt
from formrelay.app.submissions.intake import Intake
from formrelay.app.submissions.json_body import JsonBody
from formrelay.base.errors import BadContent, Forbidden, FormrelayError
from formrelay.base.limits import Limits
from formrelay.delivery import enqueue
from formrelay.formats.xforms.instance import INCOMPLETE
from formrelay.forms.uploads import Upload
from formrelay.store.engine.pages import Page, Paging
from formrelay.store.engine.transaction import Transaction, undone
from formrelay.store.files.changes import write_with_files
from formrelay.store.opening import Store
from formrelay.store.queries import deliveries, kobo_records, submissions
from formrelay.store.queries.forms import StoredForm
from formrelay.store.queries.kobo_records import KoboRecord
from formrelay.store.queries.revisions import LARGE_BYTES

Kind = Literal["submission", "row", "instance", "kobo", "surveyjs"]

MOST_RECORDS = 200
"""So that a batch delays other intake no more than many requests do."""

_SLICE_SECONDS = 0.001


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
    def __init__(
        self, store: Store, accepting: Accepting, intake: Intake, field_intake: FieldIntake, limits: Limits
    ) -> None:
        self._store = store
        self._accepting = accepting
        self._intake = intake
        self._field_intake = field_intake
        self._limits = limits

    async def submit(self, caller: Caller, form_name: str, items: Sequence[Item]) -> list[Outcome]:
        prepared = await self._prepare(caller, form_name, items)
        uploads = [upload for each in prepared if isinstance(each, Prepared) for upload in each.uploads]
        accept = partial(self._accept, prepared)
        return await write_with_files(self._store, caller.owner_id, uploads, accept, slow=_is_slow(prepared))

    async def check(self, caller: Caller, form_name: str, items: Sequence[Item]) -> list[Outcome]:
        """Check only that each record can be read against the form and its data models."""
        prepared = await self._prepare(caller, form_name, items, to_store=False)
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
                    mark, [outcome] = deliveries.last_number(tx), self._accept([each], tx)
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

    def _accept(self, prepared: list[Prepared | FormrelayError], tx: Transaction) -> list[Outcome]:
        with enqueue.as_history(tx):
            accepted = iter(self._accepting.accept_all(tx, [each for each in prepared if isinstance(each, Prepared)]))
        outcomes = [next(accepted) if isinstance(each, Prepared) else each for each in prepared]
        return [Outcome(each) if isinstance(each, Receipt) else Outcome(refusal=each) for each in outcomes]

    async def _prepare(
        self, caller: Caller, form_name: str, items: Sequence[Item], *, to_store: bool = True
    ) -> list[Prepared | FormrelayError]:
        """Prepare records until their answers reach the size limit, since a few bytes can look up megabytes."""
        form = await look_up_form(self._store.database, caller, form_name)
        prepared: list[Prepared | FormrelayError] = []
        held, pause_at = 0, time.perf_counter() + _SLICE_SECONDS
        for item in items:
            if held >= self._limits.answers_bytes:
                break
            try:
                one = await self._prepare_one(caller, form, item, to_store)
                prepared.append(_once(form.id, f"origin\n{item.origin}", one) if item.origin else one)
                held += one.size
            except REFUSALS as error:
                prepared.append(error)
            if time.perf_counter() > pause_at:  # checking never gives way by itself
                await asyncio.sleep(0)
                pause_at = time.perf_counter() + _SLICE_SECONDS
        return prepared

    async def _prepare_one(self, caller: Caller, form: StoredForm, item: Item, to_store: bool) -> Prepared:
        form_name = str(form.id)
        if item.kind in ("instance", "kobo"):
            self._limits.check("answers_bytes", item.body.size, "The record")
        if item.files and item.kind in ("kobo", "surveyjs"):
            raise BadContent(f'A {item.kind} record holds or links its own files. Send no "file" part after it.')
        match item.kind:
            case "submission" | "row":
                return await self._intake.prepare(
                    caller, form, item.as_json, item.files, is_row=item.kind == "row", to_store=to_store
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


def _once(form_id: int, origin: str, prepared: Prepared) -> Prepared:
    """The same record, unless one has come from its origin. The origin is kept like a key, but is never shown."""

    def accept(tx: Transaction) -> Receipt:
        if earlier := history.by_key(tx, form_id, origin):
            return history.known(earlier)
        receipt = prepared.accept(tx)
        submissions.add_keys(tx, [(form_id, origin, receipt.respondent_id, b"")])
        return receipt

    new = prepared.new and replace(prepared.new, keys={**prepared.new.keys, origin: b""})
    return replace(prepared, accept=accept, new=new)
