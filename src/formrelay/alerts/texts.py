"""The words of alerts, for someone who reads them on a phone: what stopped, since when, why, and what to do."""

import re

from formrelay.base.clock import as_datetime
from formrelay.base.errors import quoted
from formrelay.base.plurals import counted
from formrelay.destinations.registry import describe_status
from formrelay.destinations.urls import host_of
from formrelay.store.queries.alerts import Alert
from formrelay.store.queries.attempts import Attempt
from formrelay.store.queries.forms import StoredForm
from formrelay.store.queries.queues import QueueSummary

_SUBJECTS = {
    "held": "Notifications to {host} are on hold",
    "failed": "Deliveries to {host} have failed",
    "stalled": "Deliveries to {host} are not arriving",
    "recovered": "Deliveries to {host} are arriving again",
}
_WHAT_TO_DO = {
    "held": 'Once the receiver is fixed, choose "Catch up":',
    "failed": 'Once the cause is fixed, choose "Catch up":',
    "stalled": 'Check the receiver. Once it works, choose "Catch up", or wait for the next try:',
    "recovered": "See the queue:",
}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def when(moment: int) -> str:
    return as_datetime(moment).strftime("%a %d %b %Y, %H:%M UTC")


def held(queue: QueueSummary, form: StoredForm, since: int) -> str:
    return (
        f"Notifications to {queue.url} are on hold. One for the form {quoted(form.name)} ({form.key}) has been "
        f"failing since {when(since)}.\n\n{counted(queue.pending, 'notification waits', 'notifications wait')}. "
        "Nothing is lost, but nothing is sent while the queue is held."
    )


def stalled(queue: QueueSummary, since: int) -> str:
    return (
        f"Nothing has been delivered to {queue.url} since {when(since)}.\n\n"
        f"{counted(queue.pending, 'delivery waits', 'deliveries wait')}. Nothing is lost, and formrelay keeps trying."
    )


def recovered(queue: QueueSummary, since: int, now: int) -> str:
    left = (
        f'{counted(queue.failed, "delivery is", "deliveries are")} in the error queue. Choose "Catch up".'
        if queue.failed
        else "There is nothing that you need to do."
    )
    return f"Deliveries to {queue.url} are arriving again. None did from {when(since)} to {when(now)}.\n\n{left}"


def failed(url: str, count: int, since: int | None) -> str:
    period = "" if since is None else f" since {when(since)},"
    return (
        f"{counted(count, 'delivery', 'deliveries')} to {url} failed{period} and will not be tried again.\n\n"
        f"Nothing is lost: {'it is' if count == 1 else 'they are'} in the error queue."
    )


def subject(alert: Alert) -> str:
    return alert.subject or _SUBJECTS[alert.kind].format(host=alert.names or host_of(alert.url))


def full_text(alert: Alert, public_url: str) -> str:
    if alert.path:
        return f"{alert.summary}\n\n{public_url}{alert.path}"
    paragraphs = [alert.summary]
    if alert.attempts:
        last = alert.attempts[-1]
        paragraphs.append(f"Why: {_outcome(alert, last)} ({when(last.started_at)})")
    if alert.names:
        paragraphs.append(f"Destination: {alert.names}")
    paragraphs.append(f"{_WHAT_TO_DO[alert.kind]}\n{public_url}/queues/{alert.queue_id}")
    if alert.kind == "held":
        paragraphs += [_attempt(alert, number, attempt) for number, attempt in enumerate(alert.attempts, 1)]
    return "\n\n".join(paragraphs)


def _outcome(alert: Alert, attempt: Attempt) -> str:
    if attempt.error or attempt.status is None:
        return attempt.error or "no reply"
    return f"the receiver answered {describe_status(attempt.status, alert.url)}"


def _attempt(alert: Alert, number: int, attempt: Attempt) -> str:
    line = f"Attempt {number}, {when(attempt.started_at)}: {_outcome(alert, attempt)}"
    if attempt.status != 500 or not attempt.response:
        return line
    # Set off as a quotation, so that a receiver's words cannot pass for formrelay's.
    reply = (_CONTROL.sub("\ufffd", text) for text in attempt.response.splitlines())
    return "\n> ".join([line, *reply])
