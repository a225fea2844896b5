"""Emails alerts to the members who want them. One that cannot be sent is tried again later, and blocks nothing."""

import logging
from functools import partial

from formrelay.alerts import recipients, rules, texts
from formrelay.base.background import Background
from formrelay.base.clock import HOUR, MINUTE, Clock
from formrelay.net.mail import Handover, MailServer
from formrelay.store.engine.database import Database
from formrelay.store.engine.transaction import Effects
from formrelay.store.queries import alerts
from formrelay.store.queries.alerts import Alert

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 60


class Mailer:
    def __init__(self, database: Database, clock: Clock, server: MailServer, public_url: str) -> None:
        self._database = database
        self._clock = clock
        self._started_at = clock.now()
        self._server = server
        self._public_url = public_url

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
            editions = await self._database.read(partial(recipients.editions, alert=alert))
            # What was raised while no mail server was set, or before a restart, may be long over.
            is_old = alert.created_at < self._started_at
            if not editions or (is_old and await self._database.read(partial(rules.is_over, alert=alert))):
                await self._database.write(alert.owner_id, partial(alerts.cancel_email, alert_id=alert.id))
                continue
            # The next try is booked first, so that a crash loses no email and two nodes do not both send it.
            again_at = self._clock.now() + min(max((now - alert.created_at) // 2, MINUTE), HOUR)
            book = partial(alerts.postpone_email, alert=alert, now=now, until=again_at)
            if await self._database.write(alert.owner_id, book) and await self._send_all(editions):
                sent = partial(alerts.mark_emailed, alert_id=alert.id, now=self._clock.now())
                await self._database.write(alert.owner_id, sent)

    async def _send_all(self, editions: dict[str, tuple[Alert, list[str]]]) -> bool:
        """Whether the alert is done with. An address that is refused for good must not make the others get it again."""
        handovers = [await self._send(name, *edition) for name, edition in editions.items()]
        failed = [each for each in handovers if each.end != "taken"]
        return len(failed) < len(handovers) and all((each.outcome.status or 0) >= 500 for each in failed)

    async def _send(self, edition: str, alert: Alert, addresses: list[str]) -> Handover:
        name, subject = f"{edition}-{alert.id}-{alert.created_at}", f"[formrelay] {texts.subject(alert)}"
        message = self._server.new_message(name, addresses, subject, alert.created_at)
        message.set_content(texts.full_text(alert, self._public_url))
        handover = await self._server.send(message.as_bytes(), addresses, _TIMEOUT_SECONDS)
        if handover.end != "taken":
            words = "Alert %s could not be emailed through %s, and will be tried again: %s %s"
            log.warning(words, alert.id, self._server.host, handover.outcome.error, handover.outcome.response or "")
        return handover
