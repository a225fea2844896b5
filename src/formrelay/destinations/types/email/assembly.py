"""Puts an email together from its words and its attachments, within the size that mail servers take."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from email.message import EmailMessage
from html import escape

from msgspec import Struct
from msgspec.structs import replace

from formrelay.base.errors import BadContent, NotFound, TooLarge
from formrelay.destinations.interface import Resources
from formrelay.destinations.templating import in_turn
from formrelay.destinations.types.email.addresses import addresses_in
from formrelay.destinations.types.email.settings import EmailEvent
from formrelay.destinations.types.email.words import Words, words_of
from formrelay.forms.answers import files_in
from formrelay.forms.selection import select
from formrelay.net.mail import MailServer, one_line

MOST_BYTES = 10_000_000  # of the whole email as it is sent, which is what mail servers count
_PART_BYTES = 3000  # more than the headers of one attachment, or the lines that link it
_LONGEST_NAME = 100
_UNSAFE_IN_NAME = re.compile(r'[/\\"?\u202a-\u202e\u2066-\u2069]')  # "?" could begin an encoded word
_SIMPLE_TYPE = re.compile(r"(application|audio|image|text|video)/[a-z0-9][a-z0-9.+-]{0,80}")


class Attachment(Struct, frozen=True):
    name: str
    type: str
    link: str
    file_id: str | None = None  # None for the report
    size: int = 0


def attachments_of(message: EmailEvent) -> list[Attachment]:
    """What the settings ask for, in the order in which it gets room. A file that another service keeps is not here."""
    settings, links = message.settings, message.links
    if message.event == "deleted":
        return []
    name = f"report-{message.revision.respondent_id}.pdf"
    report = [Attachment(name, "application/pdf", links.report_pdf())] if settings.attach_report else []
    revision = select(message.revision, settings.only)
    files = files_in(revision.form, revision.answers) if settings.attach_files else []
    return report + [
        Attachment(_name(file["name"]), _type(file["type"]), links.file(file_id), file_id, file["size"] or 0)
        for file_id, file in {file["id"]: file for file in files if "id" in file}.items()
    ]


async def assemble(message: EmailEvent, server: MailServer, resources: Resources) -> bytes:
    def write(words: Words, attached: Sequence[tuple[Attachment, bytes]] = ()) -> bytes:
        email = server.new_message(message.id, addresses_in(message.settings.url), words.subject, now)
        return _with_content(email, words, attached).as_bytes()

    now = resources.clock.now()
    words = await in_turn(message.owner_id, message.destination_id, lambda: words_of(message))
    email = await asyncio.to_thread(write, words)
    if wanted := await asyncio.to_thread(attachments_of, message):
        room, attached, linked = MOST_BYTES - len(email) - _PART_BYTES * len(wanted), [], []
        for each in wanted:
            content = await _content(each, message, resources) if _encoded(each.size) <= room else None
            if content is None or _encoded(len(content)) > room:
                linked.append(each)
            else:
                attached.append((each, content))
                room -= _encoded(len(content))
        email = await asyncio.to_thread(write, _with_links(words, linked), attached)
    if len(email) > MOST_BYTES:
        raise TooLarge("The email's text is over 10 MB.")
    return email


async def _content(attachment: Attachment, message: EmailEvent, resources: Resources) -> bytes | None:
    """None for a report that is past the limits on PDFs, and for a file that is lost."""
    with suppress(NotFound, TooLarge, BadContent):
        if attachment.file_id:
            return b"".join([chunk async for chunk in resources.read_file(attachment.file_id)])
        return await resources.make_pdf(message.owner_id, select(message.revision, message.settings.only))
    return None


def _encoded(size: int) -> int:
    """Base64 writes 57 bytes as a line of 78."""
    return -(-size // 57) * 78


def _with_links(words: Words, linked: Sequence[Attachment]) -> Words:
    if not linked:
        return words
    heading = "These could not be attached. Open them here:"
    text = "".join(f"\n{each.name}\n{each.link}\n" for each in linked)
    items = "".join(f'<li><a href="{escape(each.link)}">{escape(each.name)}</a></li>' for each in linked)
    html = words.html and words.html.replace("</main>", f"<p>{heading}</p><ul>{items}</ul></main>")
    return replace(words, text=f"{words.text.rstrip()}\n\n{heading}\n{text}", html=html)


def _with_content(email: EmailMessage, words: Words, attached: Sequence[tuple[Attachment, bytes]]) -> EmailMessage:
    email.set_content(words.text)
    if words.html:
        email.add_alternative(words.html, subtype="html")
    for each, content in attached:
        main, _, sub = each.type.partition("/")
        email.add_attachment(content, maintype=main, subtype=sub, filename=each.name)
    return email


def _name(given: str) -> str:
    """A respondent's file name, as a header can hold it. Its end is kept, since that tells which program opens it."""
    return one_line(_UNSAFE_IN_NAME.sub("_", given)[-_LONGEST_NAME:]) or "file"


def _type(given: str | None) -> str:
    """A type such as `message/rfc822` would make a respondent's file part of the email's own structure."""
    return given.lower() if given and _SIMPLE_TYPE.fullmatch(given.lower()) else "application/octet-stream"
