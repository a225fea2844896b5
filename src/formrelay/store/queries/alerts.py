"""Alerts, and which of them are still to be emailed."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import msgspec
from msgspec import Struct
from sqlalchemy import bindparam, or_, select, update

from formrelay.store.engine.pages import Page, Paging, read_page
from formrelay.store.engine.transaction import Statement, Transaction, by, inserting, updating
from formrelay.store.queries import attempts
from formrelay.store.queries.attempts import Attempt
from formrelay.store.queries.queues import Queue, names_of
from formrelay.store.schema import alerts, queues

AlertKind = Literal["held", "failed", "stalled", "recovered", "source", "silent"]


class Alert(Struct, frozen=True):
    id: int
    owner_id: int
    queue_id: int | None  # None for one that is about a form, which has the last three fields instead
    url: str
    kind: AlertKind
    summary: str
    created_at: int
    emailed_at: int | None
    attempts: list[Attempt]  # as they are now: a reply that was erased is gone here too
    names: str  # of the first few destinations that use its queue
    form_id: int | None = None
    subject: str | None = None
    path: str | None = None  # of the console's page for it


def _alert(
    tx: Transaction,
    alert_id: int,
    owner_id: int,
    queue_id: int | None,
    url: str,
    kind: AlertKind,
    summary: str,
    created_at: int,
    emailed_at: int | None,
    attempt_ids: bytes,
    *of_form: Any,
) -> Alert:
    if queue_id is None:
        return Alert(alert_id, owner_id, None, "", kind, summary, created_at, emailed_at, [], "", *of_form)
    kept = attempts.still_kept(tx, msgspec.json.decode(attempt_ids))
    names = names_of(tx, [queue_id])[queue_id]
    return Alert(alert_id, owner_id, queue_id, url, kind, summary, created_at, emailed_at, kept, names)


_ALERTS = select(
    *alerts.c["id", "owner_id", "queue_id"],
    queues.c.url,
    *alerts.c["kind", "text", "created_at", "emailed_at", "attempt_ids", "form_id", "subject", "path"],
).outerjoin_from(alerts, queues, alerts.c.queue_id == queues.c.id)
_THIS = by(alerts, "id")
_EMAIL_DUE = alerts.c.email_at <= bindparam("now")
_ADD = Statement(
    inserting(alerts, "owner_id", "queue_id", "kind", "text", "attempt_ids", "created_at", "email_at", "failures")
)
_ADD_FOR_FORM = Statement(
    inserting(alerts, "owner_id", "form_id", "kind", "subject", "text", "path", "attempt_ids", "created_at", "email_at")
)
_SAME_MATTER = or_(*by(alerts, "queue_id", "path"))
_GET = Statement(_ALERTS.where(*by(alerts, "id", "owner_id")))
_NEXT_TO_EMAIL = Statement(_ALERTS.where(_EMAIL_DUE).order_by(alerts.c.email_at, alerts.c.id).limit(1))
_POSTPONE = Statement(updating(alerts, "email_at").where(*_THIS, _EMAIL_DUE))
_BRING_FORWARD = Statement(updating(alerts, "email_at").where(_SAME_MATTER, alerts.c.email_at > bindparam("email_at")))
_GATHERING = (*by(alerts, "queue_id", "created_at"), alerts.c.failures.is_not(None), alerts.c.emailed_at.is_(None))
_ADD_FAILURES = Statement(
    update(alerts)
    .values(failures=alerts.c.failures + bindparam("more"))
    .where(*_GATHERING)
    .returning(alerts.c.failures)
)
_REWORD = Statement(updating(alerts, "text").where(*_GATHERING))
_NEWER = Statement(
    select(alerts.c.id).where(*by(alerts, "owner_id", "kind"), _SAME_MATTER, alerts.c.id > bindparam("id")).limit(1)
)
_CANCEL_EMAIL = Statement(update(alerts).values(email_at=None).where(*_THIS))
_MARK_EMAILED = Statement(updating(alerts, "emailed_at").values(email_at=None).where(*_THIS))


def add(
    tx: Transaction,
    queue: Queue,
    kind: AlertKind,
    summary: str,
    about: Sequence[Attempt],
    now: int,
    *,
    failures: int | None = None,
    delay: int = 0,
) -> None:
    """An alert with `failures` can have more added to it. `delay` is for its email."""
    attempt_ids = msgspec.json.encode([attempt.id for attempt in about])
    place = {"owner_id": queue.owner_id, "queue_id": queue.id}
    tx.run(
        _ADD,
        **place,
        kind=kind,
        text=summary,
        attempt_ids=attempt_ids,
        created_at=now,
        email_at=now + delay,
        failures=failures,
    )
    _keep_order(tx, queue.id, None, now + delay)
    tx.effects.alerted = True


def add_for_form(
    tx: Transaction, owner_id: int, form_id: int, kind: AlertKind, subject: str, text: str, path: str, now: int
) -> None:
    words = {"kind": kind, "subject": subject, "text": text, "path": path}
    tx.run(_ADD_FOR_FORM, owner_id=owner_id, form_id=form_id, **words, attempt_ids=b"[]", created_at=now, email_at=now)
    _keep_order(tx, None, path, now)
    tx.effects.alerted = True


def _keep_order(tx: Transaction, queue_id: int | None, path: str | None, email_at: int) -> None:
    """A matter's unsent emails are tried together, oldest first, so that "stalled" does not come after "recovered"."""
    tx.run(_BRING_FORWARD, queue_id=queue_id, path=path, email_at=email_at)


def add_failures(tx: Transaction, queue_id: int, created_at: int, more: int) -> int | None:
    """Add to the count of a `failed` alert that has not been emailed, and return the sum. None if there is none."""
    total: int | None = tx.value(_ADD_FAILURES, queue_id=queue_id, created_at=created_at, more=more)
    return total


def reword(tx: Transaction, queue_id: int, created_at: int, summary: str) -> None:
    tx.run(_REWORD, queue_id=queue_id, created_at=created_at, text=summary)


def has_newer(tx: Transaction, alert: Alert) -> bool:
    return (
        tx.value(
            _NEWER, owner_id=alert.owner_id, queue_id=alert.queue_id, path=alert.path, kind=alert.kind, id=alert.id
        )
        is not None
    )


def cancel_email(tx: Transaction, alert_id: int) -> None:
    tx.run(_CANCEL_EMAIL, id=alert_id)


def get(tx: Transaction, owner_id: int, alert_id: int) -> Alert | None:
    return tx.row(partial(_alert, tx), _GET, id=alert_id, owner_id=owner_id)


def page(tx: Transaction, owner_id: int, paging: Paging) -> Page[Alert]:
    return read_page(tx, partial(_alert, tx), _ALERTS.where(alerts.c.owner_id == owner_id), alerts.c.id, paging)


def next_to_email(tx: Transaction, now: int) -> Alert | None:
    return tx.row(partial(_alert, tx), _NEXT_TO_EMAIL, now=now)


def postpone_email(tx: Transaction, alert: Alert, now: int, until: int) -> bool:
    """False if it is not due any more, because another node has taken it."""
    if not tx.run(_POSTPONE, id=alert.id, now=now, email_at=until):
        return False
    _keep_order(tx, alert.queue_id, alert.path, until)
    return True


def mark_emailed(tx: Transaction, alert_id: int, now: int) -> None:
    tx.run(_MARK_EMAILED, id=alert_id, emailed_at=now)
