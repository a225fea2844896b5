"""Emails alerts. One that cannot be sent is tried again later, and blocks nothing."""

import logging
import ssl
from email.message import EmailMessage
from email.utils import format_datetime
from functools import partial
from urllib.parse import unquote, urlsplit

import aiosmtplib

from formrelay.alerts import rules, texts
from formrelay.base.background import Background
from formrelay.base.clock import HOUR, MINUTE, Clock, as_datetime
from formrelay.base.errors import SetupError
from formrelay.base.settings import Settings
from formrelay.net.addresses import is_address, is_loopback
from formrelay.store.engine.database import Database
from formrelay.store.engine.transaction import Effects
from formrelay.store.queries import alerts, owners
from formrelay.store.queries.alerts import Alert

log = logging.getLogger(__name__)

_DEFAULT_PORTS = {"smtp": 587, "smtps": 465}
_TIMEOUT_SECONDS = 20


class Mailer:
    def __init__(self, database: Database, clock: Clock, settings: Settings, public_url: str) -> None:
        self._database = database
        self._clock = clock
        self._started_at = clock.now()
        self._public_url = public_url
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
        self._tls = ssl.create_default_context()
        if settings.ca_file:
            self._tls.load_verify_locations(settings.ca_file)

    def start(self, background: Background) -> None:
        task = background.every(MINUTE, self.send_alerts)

        def committed(effects: Effects) -> None:
            if effects.alerted:
                task.run_now()
                self._clock.call_at(self._clock.now() + rules.EMAIL_DELAY, task.run_now)

        self._database.listeners.append(committed)

    async def send_alerts(self) -> None:
        now = self._clock.now()
        while alert := await self._database.read(partial(alerts.next_to_email, now=now)):
            # What was raised while no mail server was set, or before a restart, may be long over.
            if alert.created_at < self._started_at and await self._database.read(partial(rules.is_over, alert=alert)):
                await self._database.write(alert.owner_id, partial(alerts.cancel_email, alert_id=alert.id))
                continue
            # The next try is booked first, so that a crash loses no email and two nodes do not both send it.
            again_at = self._clock.now() + min(max((now - alert.created_at) // 2, MINUTE), HOUR)
            book = partial(alerts.postpone_email, alert=alert, now=now, until=again_at)
            if await self._database.write(alert.owner_id, book) and await self._send(alert):
                sent = partial(alerts.mark_emailed, alert_id=alert.id, now=self._clock.now())
                await self._database.write(alert.owner_id, sent)

    async def _send(self, alert: Alert) -> bool:
        owner = await self._database.read(lambda tx: owners.get(tx, alert.owner_id))
        if owner is None:
            return False
        server, host = self._server, self._server.hostname or ""
        try:
            await aiosmtplib.send(
                self._message(alert, owner.email),
                hostname=host,
                port=self._port,
                username=server.username and unquote(server.username),
                password=server.password and unquote(server.password),
                use_tls=server.scheme == "smtps",
                start_tls=server.scheme == "smtp" and not is_loopback(host),
                tls_context=self._tls,
                local_hostname=self._domain,
                timeout=_TIMEOUT_SECONDS,
            )
        except (aiosmtplib.SMTPException, OSError, ValueError) as error:
            log.warning("Alert %s could not be emailed through %s, and will be tried again: %s", alert.id, host, error)
            return False
        return True

    def _message(self, alert: Alert, recipient: str) -> EmailMessage:
        message = EmailMessage()
        message["From"] = self._sender
        message["To"] = recipient
        message["Subject"] = f"[formrelay] {texts.subject(alert)}"
        message["Date"] = format_datetime(as_datetime(alert.created_at))
        message["Message-ID"] = f"<alert-{alert.id}-{alert.created_at}@{self._domain}>"
        message["Auto-Submitted"] = "auto-generated"
        message.set_content(texts.full_text(alert, self._public_url))
        return message
