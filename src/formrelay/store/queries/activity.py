"""Counts and descriptions of deliveries, for an owner's overview."""

from msgspec import Struct
from sqlalchemy import bindparam, exists, func, literal_column, select

from formrelay.destinations.registry import decode_settings
from formrelay.store.engine.pages import Page, Paging, read_page
from formrelay.store.engine.transaction import Statement, Transaction, by, columns_of
from formrelay.store.queries.attempts import Attempt
from formrelay.store.queries.deliveries import IS_FAILED, IS_PENDING, ListedDelivery
from formrelay.store.schema import attempts, deliveries, destinations, forms, queues, submissions


class Period(Struct, frozen=True):
    start: int
    delivered: int
    failed: int


class DescribedDelivery(Struct, frozen=True):
    delivery: ListedDelivery
    last_attempt: Attempt | None
    form_name: str
    url: str
    submission_deleted: bool
    destination_removed: bool
    destination_name: str | None  # None once it is removed


_OWNED = select(destinations.c.id).join(forms).where(*by(forms, "owner_id"))
_FINISHED = Statement(
    select(
        func.count().filter(deliveries.c.state == literal_column("'delivered'")), func.count().filter(IS_FAILED)
    ).where(
        deliveries.c.finished_at >= bindparam("start"),
        deliveries.c.finished_at < bindparam("end"),
        (deliveries.c.destination_id + 0).in_(_OWNED),  # "+ 0" leaves the choice of index to the times
    )
)
_LAST_ATTEMPT = Statement(
    select(*columns_of(Attempt, attempts))
    .where(*by(attempts, "delivery_number"))
    .order_by(attempts.c.id.desc())
    .limit(1)
)
_SURROUNDINGS = Statement(
    select(forms.c.name, queues.c.url, submissions.c.deleted, destinations.c.deleted, destinations.c.settings)
    .join_from(deliveries, submissions)
    .join(forms)
    .join(queues, queues.c.id == deliveries.c.queue_id)
    .join(destinations, destinations.c.id == deliveries.c.destination_id)
    .where(*by(deliveries, "number"))
)
_FIRST_STEPS = Statement(
    select(
        select(func.max(forms.c.id)).where(*by(forms, "owner_id"), forms.c.version > 0).scalar_subquery(),
        exists(_OWNED.where(~destinations.c.deleted)),
        exists(
            select(submissions.c.respondent_id).where(
                submissions.c.form_id.in_(select(forms.c.id).where(*by(forms, "owner_id")))
            )
        ),
    )
)


class FirstSteps(Struct, frozen=True):
    newest_form: int | None
    has_destination: bool
    has_submission: bool


def first_steps(tx: Transaction, owner_id: int) -> FirstSteps:
    return tx.rows(FirstSteps, _FIRST_STEPS, owner_id=owner_id)[0]


def finished_in(tx: Transaction, owner_id: int, start: int, end: int) -> Period:
    """Count the deliveries that finished in a period. One query per period is quicker than grouping, which sorts."""
    return Period(start, *tx.tuples(_FINISHED, owner_id=owner_id, start=start, end=end)[0])


def pending_in_order(tx: Transaction, queue_id: int, paging: Paging) -> Page[ListedDelivery]:
    query = select(*columns_of(ListedDelivery, deliveries, submissions)).join_from(deliveries, submissions)
    query = query.where(deliveries.c.queue_id == queue_id, IS_PENDING)
    return read_page(tx, ListedDelivery, query, deliveries.c.position, Paging(paging.limit, paging.after))


def describe(tx: Transaction, delivery: ListedDelivery) -> DescribedDelivery:
    last_attempt = tx.row(Attempt, _LAST_ATTEMPT, delivery_number=delivery.number)
    [(form_name, url, deleted, removed, settings)] = tx.tuples(_SURROUNDINGS, number=delivery.number)
    name = None if removed else decode_settings(settings).name
    return DescribedDelivery(delivery, last_attempt, form_name, url, deleted, removed, name)
