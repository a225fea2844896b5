"""What an email says: its subject, its text and its HTML. All of this blocks, so it runs in a thread."""

from collections.abc import Iterable

from msgspec import Struct

from formrelay.destinations.templating import fill, joined
from formrelay.destinations.types.email.settings import EmailEvent
from formrelay.forms.label import render_label
from formrelay.forms.selection import select
from formrelay.payloads.templates.syntax import ANSWER_NAMES, uses
from formrelay.reports.page import page_pieces
from formrelay.reports.plain_text import text_lines

_MOST_REPORT_BYTES = 3_000_000  # of the text and the HTML together. Encoding can triple it, and must stay under 10 MB
_AFTER_SUBJECT = {"created": "", "modified": " (edited)", "deleted": " (removed)"}


class Words(Struct, frozen=True):
    subject: str
    text: str
    html: str | None = None


def words_of(message: EmailEvent) -> Words:
    subject = "[Test] " * message.test + ((_filled("subject", message) or "").strip() or _subject(message))
    if (text := _filled("body", message)) is not None:
        return Words(subject, text)
    if message.event == "deleted":
        number, name = message.revision.respondent_id, message.revision.form.name
        return Words(subject, f"Submission {number} of {name} was deleted, or no longer meets the condition.\n")
    revision = select(message.revision, message.settings.only)
    lines = _within(_MOST_REPORT_BYTES, map(str.encode, text_lines(revision, message.links.file)))
    page = lines and _within(_MOST_REPORT_BYTES - len(lines), page_pieces(revision, message.links.file))
    if not lines or not page:
        return Words(subject, f"The report is too large for an email. Read it here:\n{message.links.report()}\n")
    return Words(subject, lines.decode(), page.decode())


def _filled(name: str, message: EmailEvent) -> str | None:
    """None if there is no such template, or if it needs the answers that a `deleted` event does not have."""
    template = message.settings.templates.get(name)
    if not template or (message.event == "deleted" and any(use.path[0] in ANSWER_NAMES for use in uses(template))):
        return None
    return joined(fill(template, message))


def _subject(message: EmailEvent) -> str:
    revision = select(message.revision, message.settings.only)
    label = "" if message.event == "deleted" else render_label(revision).strip()
    return f"{revision.form.name}: {label or f'submission {revision.respondent_id}'}{_AFTER_SUBJECT[message.event]}"


def _within(most: int, pieces: Iterable[bytes]) -> bytes | None:
    whole = bytearray()
    for piece in pieces:
        whole += piece
        if len(whole) > most:
            return None
    return bytes(whole)
