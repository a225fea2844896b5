"""The operator's mail server, through which alerts and email destinations send.

The address rule does not apply to it: the operator names this server, and no owner can choose another.
"""

import asyncio
import re
import socket
import ssl
from collections.abc import Sequence
from email.header import Header
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime, parseaddr
from typing import Literal
from urllib.parse import unquote, urlsplit

import aiosmtplib
from msgspec import Struct

from formrelay.base.clock import as_datetime
from formrelay.base.errors import SetupError
from formrelay.base.plurals import counted
from formrelay.base.settings import Settings
from formrelay.net.addresses import is_address, is_loopback
from formrelay.net.outcomes import Outcome, failure, kept_text

_DEFAULT_PORTS = {"smtp": 587, "smtps": 465}
_SIGN_IN_FIRST = 530
_LONGEST_SUBJECT = 250
_BREAKS = re.compile(r"[\x00-\x20\x7f-\x9f\u2028\u2029]+")
_POLICY = SMTP.clone(cte_type="7bit", refold_source="none")


class Handover(Struct, frozen=True):
    """How an attempt to give one email to the mail server ended."""

    # `refused` is about this email's content or size. `failed` would happen to any email for these addresses.
    end: Literal["taken", "refused", "failed"]
    outcome: Outcome  # of a `taken` email, it has an error if some of the addresses were refused


class MailServer:
    def __init__(self, settings: Settings, public_url: str, tls: ssl.SSLContext) -> None:
        try:
            self._server = urlsplit(settings.smtp_url or "")
            self._port = self._server.port or _DEFAULT_PORTS[self._server.scheme]
            if self._server.scheme not in _DEFAULT_PORTS or not self._server.hostname:
                raise ValueError
        except (ValueError, KeyError):
            raise SetupError(
                "--smtp-url must look like smtp://user:password@mail.example.org:587, or smtps://…."
            ) from None
        public_host = urlsplit(public_url).hostname or ""
        self._domain = "localhost" if is_address(public_host) else public_host
        self._sender = settings.mail_from or f"formrelay@{self._domain}"
        self._tls = tls
        self.host = self._server.hostname

    def new_message(self, name: str, recipients: Sequence[str], subject: str, now: int) -> EmailMessage:
        """An email with no content yet. Its `name` makes the Message-ID, and its `subject` may be any text."""
        message = EmailMessage(_POLICY.clone(utf8=self._needs_utf8(recipients)))
        message["From"] = self._sender
        message["To"] = ", ".join(recipients)
        message.set_raw("Subject", _encoded_subject(subject))
        message["Date"] = format_datetime(as_datetime(now))
        message.set_raw("Message-ID", f"<{name}@{self._domain}>")
        message["Auto-Submitted"] = "auto-generated"
        return message

    def _needs_utf8(self, recipients: Sequence[str]) -> bool:
        return not "".join((parseaddr(self._sender)[1], *recipients)).isascii()

    async def send(self, content: bytes, recipients: Sequence[str], seconds: float) -> Handover:
        server = self._server
        client = aiosmtplib.SMTP(
            hostname=self.host,
            port=self._port,
            username=server.username and unquote(server.username),
            password=server.password and unquote(server.password),
            use_tls=server.scheme == "smtps",
            start_tls=server.scheme == "smtp" and not is_loopback(self.host),
            tls_context=self._tls,
            local_hostname=self._domain,
            timeout=None,
        )
        handover = None
        try:
            async with asyncio.timeout(seconds):
                await client.connect()
                handover = await self._hand_over(client, content, recipients)
                await client.quit()
        except (aiosmtplib.SMTPException, OSError, ValueError) as error:
            handover = handover or Handover("failed", _failure(error, seconds))
        finally:
            client.close()
        return handover

    async def _hand_over(self, client: aiosmtplib.SMTP, content: bytes, recipients: Sequence[str]) -> Handover:
        """An address that is refused only for now stops the whole email, so that a retry reaches nobody twice."""
        options = ["SMTPUTF8"] * self._needs_utf8(recipients)
        await client.mail(parseaddr(self._sender)[1], options=options, encoding="utf-8")
        refused = []
        for address in recipients:
            try:
                await client.rcpt(address, encoding="utf-8")
            except aiosmtplib.SMTPRecipientRefused as refusal:
                refused.append(refusal)
        refusals = "".join(f"{each.recipient}: {each.code} {each.message}\n" for each in refused)
        error = f"The mail server refused {len(refused)} of {counted(len(recipients), 'address', 'addresses')}."
        if len(refused) == len(recipients) or any(each.code < 500 for each in refused):
            return Handover("failed", Outcome(refused[0].code, f"{error} Nothing was sent.", kept_text(refusals)))
        try:
            reply = await client.data(content)
        except aiosmtplib.SMTPDataError as refusal:
            is_final = refusal.code >= 500 and refusal.code != _SIGN_IN_FIRST
            return Handover("refused" if is_final else "failed", _refusal(refusal, "the email"))
        if refused:
            return Handover(
                "taken", Outcome(reply.code, f"{error} It took the email for the rest.", kept_text(refusals))
            )
        return Handover("taken", Outcome(reply.code, response=kept_text(reply.message)))


def one_line(text: str) -> str:
    """Text for a header, which a line break would end."""
    return _BREAKS.sub(" ", text).strip()


def _encoded_subject(subject: str) -> str:
    """Text that looks like an encoded word is encoded too. Readers, and `EmailMessage`, would otherwise decode it."""
    text = one_line(subject)
    if len(text) > _LONGEST_SUBJECT:
        text = text[: _LONGEST_SUBJECT - 1] + "…"
    is_plain = text.isascii() and "=?" not in text and all(len(word) < 60 for word in text.split())
    return Header(text, "us-ascii" if is_plain else "utf-8", header_name="Subject").encode()


def _refusal(error: aiosmtplib.SMTPResponseException, what: str) -> Outcome:
    return Outcome(error.code, f"The mail server refused {what} ({error.code}).", kept_text(error.message))


def _failure(error: Exception, seconds: float) -> Outcome:
    match error:
        case aiosmtplib.SMTPAuthenticationError():
            return _refusal(error, "the username and password of --smtp-url")
        case aiosmtplib.SMTPSenderRefused():
            return _refusal(error, "the sender, --mail-from")
        case aiosmtplib.SMTPResponseException():
            return _refusal(error, "the connection")
        case aiosmtplib.SMTPConnectError() if isinstance(error.__cause__, OSError):
            return _failure(error.__cause__, seconds)
        case socket.gaierror():
            return Outcome(error="The name of the mail server could not be resolved in DNS.")
        case aiosmtplib.SMTPException() if not isinstance(error, OSError):
            return Outcome(error=f"The mail server cannot be used: {error.message}")
    return failure(error, seconds)
