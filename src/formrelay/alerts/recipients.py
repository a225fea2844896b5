"""Which members get an alert by email, and what each may see of it."""

from msgspec.structs import replace

from formrelay.destinations.hosts import only_host, with_only_hosts
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import members
from formrelay.store.queries.alerts import Alert
from formrelay.store.queries.attempts import Attempt


def editions(tx: Transaction, alert: Alert) -> dict[str, tuple[Alert, list[str]]]:
    """The alert for admins and the one for other members, each with the addresses that want it, if there are any."""
    found: dict[str, tuple[Alert, list[str]]] = {}
    for member in members.of_owner(tx, alert.owner_id):
        if member.gets_alerts:
            name, shown = ("alert", alert) if member.role == "admin" else ("notice", alert_without_urls(alert))
            found.setdefault(name, (shown, []))[1].append(member.email)
    return found


def alert_without_urls(alert: Alert) -> Alert:
    attempts = [attempt_without_urls(each) for each in alert.attempts]
    summary = with_only_hosts(alert.summary, alert.url)
    return replace(alert, url=alert.url and only_host(alert.url), summary=summary, attempts=attempts)


def attempt_without_urls(attempt: Attempt) -> Attempt:
    """What the receiver said is left out, since it often repeats the URL's path in a spelling of its own.

    That is its reply, and what an error quotes after a colon.
    """
    own_words, colon, _ = (attempt.error or "").partition(": ")
    error = attempt.error and with_only_hosts(own_words) + (": (admins see the rest)" if colon else "")
    return replace(attempt, error=error, response=None)
