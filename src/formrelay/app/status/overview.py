"""What the console shows an owner: the state of all queues, and deliveries with their forms and destinations."""

from msgspec import Struct

from formrelay.app.access import Caller, find_delivery, find_form, find_queue
from formrelay.base.clock import Clock
from formrelay.store.engine.pages import Page, Paging
from formrelay.store.engine.transaction import Transaction
from formrelay.store.opening import Store
from formrelay.store.queries import (
    activity,
    attempts,
    deliveries,
    destinations,
    forms,
    queues,
    scans,
    silence,
    sources,
    submissions,
)
from formrelay.store.queries.activity import DescribedDelivery, FirstSteps, Period
from formrelay.store.queries.attempts import Attempt
from formrelay.store.queries.deliveries import DeliveryFilter
from formrelay.store.queries.forms import StoredForm
from formrelay.store.queries.queues import QueueSummary
from formrelay.store.queries.silence import Expectation
from formrelay.store.queries.sources import Source

MOST_SHOWN = 20

_ALL = Paging(1_000_000)


class QueueStatus(Struct, frozen=True):
    first_steps: FirstSteps
    needing_attention: list[QueueSummary]  # the most urgent first
    causes: dict[int, Attempt]  # by queue: the last attempt that went wrong, for the first of those queues
    pending: int
    failed: int
    longest_waiting: QueueSummary | None
    periods: list[Period]


class HeldDestination(Struct, frozen=True):
    id: int
    name: str | None
    from_version: int | None


class IntakeStatus(Struct, frozen=True):
    """What needs attention on the way in."""

    sources: list[Source]  # that fail, or whose last full round refused something
    held: list[HeldDestination]
    silent: list[Expectation]


class CountedForm(Struct, frozen=True):
    form: StoredForm
    submissions: int
    destinations: int
    last_received_at: int | None


class Overview:
    def __init__(self, store: Store, clock: Clock) -> None:
        self._database = store.database
        self._clock = clock

    async def status(self, caller: Caller, periods: int, length: int) -> QueueStatus:
        """The state of an owner's queues, with counts for the last `periods` of `length` milliseconds, up to now."""
        caller.check_all_forms()
        end = (self._clock.now() // length + 1) * length

        def read(tx: Transaction) -> QueueStatus:
            owned = queues.page(tx, caller.owner_id, _ALL).items
            needing_attention = [
                each for each in owned if each.held or each.stalled or each.tries or each.failed or each.paused
            ]
            needing_attention.sort(key=lambda each: (not each.held, not each.stalled, not each.failed, not each.tries))
            waiting = (each for each in owned if each.waiting_since is not None)
            starts = range(end - periods * length, end, length)
            return QueueStatus(
                activity.first_steps(tx, caller.owner_id),
                needing_attention,
                {each.id: cause for each in needing_attention[:MOST_SHOWN] if (cause := _cause(tx, each))},
                sum(each.pending for each in owned),
                sum(each.failed for each in owned),
                min(waiting, key=lambda each: each.waiting_since or 0, default=None),
                [activity.finished_in(tx, caller.owner_id, start, start + length) for start in starts],
            )

        return await self._database.read(read, slow=True)

    async def intake(self, caller: Caller) -> IntakeStatus:
        caller.check_all_forms()

        def read(tx: Transaction) -> IntakeStatus:
            owned, now = sources.of_owner(tx, caller.owner_id), self._clock.now()
            held = destinations.awaiting_confirmation(tx, caller.owner_id)
            return IntakeStatus(
                [each for each in owned if each.needs_attention],
                [HeldDestination(each.id, each.settings.name, each.held_from_version) for each in held],
                [each for each in silence.of_owner(tx, caller.owner_id) if each.is_silent(now)],
            )

        return await self._database.read(read, slow=True)

    async def forms(self, caller: Caller, paging: Paging) -> Page[CountedForm]:
        """The owner's forms with their counts. Submissions are counted only to one more than `scans.MOST_COUNTED`."""

        def read(tx: Transaction) -> Page[CountedForm]:
            page = forms.page(tx, caller.owner_id, caller.form_id, paging)
            return Page([_counted(tx, form, scans.count_some(tx, form.id)) for form in page.items], page.next)

        return await self._database.read(read, slow=True)

    async def form(self, caller: Caller, name: str) -> CountedForm:
        def read(tx: Transaction) -> CountedForm:
            form = find_form(tx, caller, name)
            return _counted(tx, form, submissions.count(tx, form.id))

        return await self._database.read(read, slow=True)

    async def form_names(self, caller: Caller) -> dict[int, str]:
        page = await self._database.read(lambda tx: forms.page(tx, caller.owner_id, caller.form_id, _ALL), slow=True)
        return {form.id: form.name for form in page.items}

    async def deliveries(self, caller: Caller, wanted: DeliveryFilter, paging: Paging) -> Page[DescribedDelivery]:
        """A page of deliveries. The pending ones of one queue come in the order in which they will be sent."""
        caller.check_all_forms()

        def read(tx: Transaction) -> Page[DescribedDelivery]:
            if wanted.queue_id is not None and wanted == DeliveryFilter("pending", queue_id=wanted.queue_id):
                page = activity.pending_in_order(tx, find_queue(tx, caller, wanted.queue_id).id, paging)
            else:
                page = deliveries.page(tx, caller.owner_id, wanted, paging)
            return Page([activity.describe(tx, delivery) for delivery in page.items], page.next)

        return await self._database.read(read, slow=True)

    async def delivery(self, caller: Caller, delivery_id: str) -> DescribedDelivery:
        return await self._database.read(lambda tx: activity.describe(tx, find_delivery(tx, caller, delivery_id)))


def _cause(tx: Transaction, queue: QueueSummary) -> Attempt | None:
    first = deliveries.first_pending(tx, queue.id)
    found = attempts.of_delivery(tx, first.number) if first and first.tries else attempts.last_of_failed(tx, queue.id)
    return found[-1] if found else None


def _counted(tx: Transaction, form: StoredForm, submitted: int) -> CountedForm:
    expectation = silence.of_form(tx, form.id)
    received_at = expectation.last_received_at if expectation else None
    return CountedForm(form, submitted, len(destinations.of_form(tx, form.id)), received_at)
