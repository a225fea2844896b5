"""Email: one message for each event, through the operator's mail server.

`addresses` reads the URL, `words` says what an email holds, and `assembly` adds its attachments.
"""

import asyncio
from collections.abc import Sequence
from typing import ClassVar
from weakref import WeakValueDictionary

from formrelay.base.clock import MINUTE
from formrelay.base.errors import BadContent, Unavailable
from formrelay.base.plurals import counted
from formrelay.destinations.interface import DestinationType, LimitReached, Preview, Resources, Session, StartingPoint
from formrelay.destinations.retries import RETRY_WITHOUT_END, Result, Verdict
from formrelay.destinations.settings import Secrets
from formrelay.destinations.types.email.addresses import addresses_in
from formrelay.destinations.types.email.assembly import assemble, attachments_of
from formrelay.destinations.types.email.settings import EmailEvent, EmailSettings
from formrelay.destinations.types.email.words import words_of
from formrelay.destinations.urls import TypedUrl
from formrelay.payloads.templates import Template

_NO_SERVER = "This server cannot send email. Its operator must name a mail server with --smtp-url."
_VERDICTS: dict[str, Verdict] = {"taken": "delivered", "refused": "permanent", "failed": "retry"}
_MOST_WITH_ATTACHMENTS = 4  # under way for one owner, since each takes up to about 40 MB of memory
_with_attachments: WeakValueDictionary[int, asyncio.Semaphore] = WeakValueDictionary()


class Email(DestinationType[EmailSettings, Secrets]):
    name = "email"
    title = "Email"
    summary = "Sends the answers in an email."
    ports: ClassVar = {"mailto": ()}
    schedule = RETRY_WITHOUT_END
    success = "the mail server to take the email for every address"
    sends_history = False
    starting_points = (
        StartingPoint(
            "email",
            "Email",
            "email",
            {"url": "mailto:desk@example.org,lead@example.org"},
            "Each new submission is emailed with all its answers.",
        ),
    )
    settings_struct = EmailSettings
    secrets_struct = Secrets

    def with_scheme(self, typed: str) -> str:
        return typed if not typed or ":" in typed else f"mailto:{typed}"

    def read_url(self, text: str) -> TypedUrl:
        return TypedUrl("mailto:" + ",".join(addresses_in(text)), None, None)

    def queue_url(self, url: str) -> str:
        return "mailto:" + ",".join(sorted(map(str.lower, addresses_in(url))))

    def dialled_urls(self, settings: EmailSettings) -> Sequence[str]:
        return ()

    def check_available(self, resources: Resources) -> None:
        if resources.mail is None:
            raise BadContent(_NO_SERVER)

    def templates(self, settings: EmailSettings) -> Sequence[Template]:
        return list(settings.templates.values())

    def default_name(self, settings: EmailSettings) -> str:
        return addresses_in(settings.url)[0].rpartition("@")[2]

    def is_notification(self, settings: EmailSettings) -> bool:
        return True

    def describe_status(self, status: int) -> str:
        return f"{status}: the mail server took it" if status < 300 else str(status)

    def preview(self, message: EmailEvent, resources: Resources) -> Preview:
        words = words_of(message)
        headers = {"Subject": " ".join(words.subject.split())}
        if attachments := attachments_of(message):
            headers["Attachments"] = ", ".join(each.name for each in attachments)
        return Preview("EMAIL", message.settings.url, headers, words.text.encode())

    def open_session(self, resources: Resources) -> "_Session":
        return _Session(resources)


class _Session(Session[EmailSettings, Secrets]):
    async def send(self, messages: Sequence[EmailEvent]) -> list[Result]:
        return [await self._send_in_turn(message) for message in messages]

    async def _send_in_turn(self, message: EmailEvent) -> Result:
        if not (message.settings.attach_files or message.settings.attach_report):
            return await self._send(message)
        async with _with_attachments.setdefault(message.owner_id, asyncio.Semaphore(_MOST_WITH_ATTACHMENTS)):
            return await self._send(message)

    async def _send(self, message: EmailEvent) -> Result:
        server, limit = self.resources.mail, self.resources.email_limit
        if server is None:
            return Result("retry", error=_NO_SERVER)
        try:
            place = await limit.take(message.owner_id)
        except Unavailable as error:
            return Result("later", error=str(error), least_wait=MINUTE)
        if isinstance(place, LimitReached):
            most = counted(place.per_hour, "email")
            error_text = (
                f"This account has sent its {most} for this hour. The operator sets that with --emails-per-hour."
            )
            return Result("later", error=error_text, least_wait=place.wait)
        may_be_sent = False
        try:
            email = await assemble(message, server, self.resources)
            may_be_sent = True
            handover = await server.send(email, addresses_in(message.settings.url), message.settings.timeout)
            may_be_sent = handover.end == "taken" or handover.outcome.unanswered
        finally:
            if not may_be_sent:
                await limit.give_back(message.owner_id, place)
        # A refused address does not keep an email from the others, but a test must show it.
        is_failed_test = message.test and handover.outcome.error
        return Result.of("permanent" if is_failed_test else _VERDICTS[handover.end], handover.outcome)


TYPE = Email()
