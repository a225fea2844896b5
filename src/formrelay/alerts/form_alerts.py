"""The alerts that are about what comes in to a form: its source, and its silence."""

from formrelay.alerts.texts import when
from formrelay.base.errors import quoted
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import alerts
from formrelay.store.queries.forms import StoredForm
from formrelay.store.queries.sources import Source


def source_failing(tx: Transaction, source: Source, tool: str, cause: str, since: int, now: int) -> None:
    next_try = "formrelay keeps trying" if source.settings.every else "the next pull continues"
    text = (
        f"The form {quoted(source.form_name)} has not been kept in step with {tool} since {when(since)}.\n\n"
        f"Why: {cause}\n\nIts records wait in {tool}, and {next_try}."
    )
    _about_source(tx, source, f"Records of {quoted(source.form_name)} are not coming from {tool}", text, now)


def source_recovered(tx: Transaction, source: Source, tool: str, since: int, now: int) -> None:
    text = f"Pulling the form {quoted(source.form_name)} from {tool} works again. It had failed since {when(since)}."
    _about_source(tx, source, f"Records of {quoted(source.form_name)} are coming from {tool} again", text, now)


def _about_source(tx: Transaction, source: Source, subject: str, text: str, now: int) -> None:
    alerts.add_for_form(tx, source.owner_id, source.form_id, "source", subject, text, f"/sources/{source.id}", now)


def destination_held(
    tx: Transaction, form: StoredForm, destination_id: int, name: str, dropped: list[str], now: int
) -> None:
    text = (
        f"Version {form.version} of the form {quoted(form.name)} drops {', '.join(dropped)}, which the destination "
        f"{quoted(name)} uses.\n\nSubmissions of this version are stored, but that destination gets none of them until "
        "you fix or confirm its settings. Then it gets what it missed."
    )
    subject = f"A new version of {quoted(form.name)} drops what {quoted(name)} uses"
    alerts.add_for_form(tx, form.owner_id, form.id, "source", subject, text, f"/destinations/{destination_id}", now)


def silent(tx: Transaction, form: StoredForm, since: int, now: int) -> None:
    text = (
        f"No submission has arrived for the form {quoted(form.name)} ({form.key}) since {when(since)}, which is longer "
        "than you expect.\n\nCheck the phones, pages or tools that send to it."
    )
    subject = f"Nothing is arriving for {quoted(form.name)}"
    alerts.add_for_form(tx, form.owner_id, form.id, "silent", subject, text, f"/forms/{form.id}/connect", now)
