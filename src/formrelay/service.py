"""Puts the running service together: the store, delivery, sources, maintenance and the web server, in one process."""

import asyncio
import logging
import resource
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass

from formrelay.alerts.mail import Mailer
from formrelay.app.maintenance import Maintenance
from formrelay.app.relay import Relay
from formrelay.app.submissions.reports import Reports
from formrelay.base.background import Background
from formrelay.base.clock import MINUTE, Clock
from formrelay.base.settings import Settings
from formrelay.delivery.dispatcher import Dispatcher
from formrelay.delivery.email_limit import StoredEmailLimit
from formrelay.delivery.memory import StoredMemory
from formrelay.delivery.outbound import Outbound
from formrelay.delivery.runner import Runner
from formrelay.destinations import registry
from formrelay.destinations.interface import Resources
from formrelay.net.address_rule import AddressRule
from formrelay.net.mail import MailServer
from formrelay.net.network import Network
from formrelay.payloads.links import LinkSigner
from formrelay.store.engine.database import NO_OWNER
from formrelay.store.opening import Store, open_store
from formrelay.store.queries import installation
from formrelay.web.application import create_app
from formrelay.web.server import WebServer

log = logging.getLogger(__name__)

STOP_GRACE_SECONDS = 10


@dataclass(frozen=True)
class Service:
    url: str  # where it listens; `relay.public_url` is how others reach it
    relay: Relay
    store: Store
    background: Background
    resources: Resources


@asynccontextmanager
async def run_service(
    settings: Settings, clock: Clock | None = None, *, grace_seconds: float = STOP_GRACE_SECONDS
) -> AsyncIterator[Service]:
    """Serves and delivers for as long as the block lasts. Whatever the operator must fix raises `SetupError`."""
    clock = clock or Clock()
    rule = AddressRule(settings.allow, registry.PORTS)
    async with AsyncExitStack() as stack:
        server = stack.enter_context(WebServer(settings))
        store = await stack.enter_async_context(
            open_store(settings.storage, serving=True, reserve_bytes=settings.disk_reserve_bytes)
        )
        database = store.database
        await database.write(NO_OWNER, lambda tx: installation.put(tx, "public_url", server.public_url))
        network = Network(rule, settings.ca_file)
        stack.push_async_callback(network.close)
        mail = MailServer(settings, server.public_url, network.dialer.tls) if settings.smtp_url else None
        signer = LinkSigner(store.keys, server.public_url)
        reports, email_limit = Reports(store, settings), StoredEmailLimit(database, clock, settings.emails_per_hour)
        memory = StoredMemory(database, store.keys)
        resources = Resources(
            network, clock, settings.limits, store.files.read, reports.pdf_of, mail, email_limit, memory
        )
        outbound = Outbound(store.keys, signer, resources)
        background = Background(clock)
        relay = Relay(store, outbound, resources, reports, rule, signer, background, settings)
        await server.start(create_app(relay))
        try:
            runner = Runner(database, outbound, clock)
            Dispatcher(database, runner, background, settings.attempts_per_owner, _attempts_in_all()).start()
            Maintenance(store, relay.models, background, settings.retention_days).start()
            relay.sources.start()
            background.every(MINUTE, relay.tokens.save_uses)
            if mail:
                Mailer(database, clock, mail, server.public_url).start(background)
            else:
                log.warning("Alerts are not emailed, because no SMTP server is set. Give one with --smtp-url.")
            log.info("Listening on %s", server.url)
            yield Service(server.url, relay, store, background, resources)
        finally:
            await asyncio.gather(server.stop(grace_seconds), background.stop(grace_seconds))
            await relay.tokens.save_uses()


def _attempts_in_all() -> int:
    """Half the files that this process may open, after asking for as many as it can have. The rest is for intake."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 1 << 20) if hard > 0 else 1 << 14, hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2
