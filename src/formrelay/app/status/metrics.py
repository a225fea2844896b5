"""Figures for the operator. They cover all owners together, and name none of them, nor any URL."""

import hmac
from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from formrelay.base.clock import SECOND, Clock
from formrelay.base.errors import NotFound, Unauthenticated, Unavailable
from formrelay.base.keys import digest
from formrelay.store.engine.database import Database
from formrelay.store.engine.transaction import Effects
from formrelay.store.queries import backlog
from formrelay.store.queries.backlog import Backlog

_OUTCOMES = {"deliver": "delivered", "retry": "retried", "fail": "failed", "hold": "held", None: "superseded"}
_ATTEMPT_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 300)
_LATENCY_SECONDS = (*_ATTEMPT_SECONDS[:-1], 90, 600, 3600, 6 * 3600, 24 * 3600)


class Monitoring:
    def __init__(self, database: Database, clock: Clock, token: str | None) -> None:
        self._database = database
        self._clock = clock
        self._token = token
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._accepted = Counter("formrelay_submissions_accepted", "New submissions stored.", registry=registry)
        attempts = Counter("formrelay_attempts", "Attempts, by what they led to.", ["outcome"], registry=registry)
        self._attempts = {action: attempts.labels(outcome) for action, outcome in _OUTCOMES.items()}
        self._duration = Histogram(
            "formrelay_attempt_duration_seconds", "How long attempts took.", buckets=_ATTEMPT_SECONDS, registry=registry
        )
        self._latency = Histogram(
            "formrelay_delivery_latency_seconds",
            "From being queued to being delivered.",
            buckets=_LATENCY_SECONDS,
            registry=registry,
        )
        if token:
            database.listeners.append(self._count)

    def _count(self, effects: Effects) -> None:
        if effects.accepted:
            self._accepted.inc(effects.accepted)
        for attempt in effects.attempts:
            self._attempts[attempt.action].inc()
            self._duration.observe(max(attempt.took, 0) / SECOND)
            if attempt.action == "deliver":
                self._latency.observe(max(attempt.since_queued, 0) / SECOND)

    def check_enabled(self) -> None:
        if not self._token:
            raise NotFound("Metrics are off. Start formrelay serve with --metrics-token to turn them on.")

    async def metrics(self, token: str) -> bytes:
        """The metrics as Prometheus text. They are given even while the database is down, when they are needed most."""
        if not (self._token and hmac.compare_digest(digest(token), digest(self._token.strip()))):
            raise Unauthenticated("Metrics are for the operator. Send the token that was given as --metrics-token.")
        waiting, is_up = None, False
        with suppress(Unavailable):
            waiting = await self._database.read(backlog.measure, slow=True)
            await self._database.check_health()
            is_up = True
        return generate_latest(self._registry) + generate_latest(_Gauges(waiting, is_up, self._clock.now()))


class _Gauges(Collector):
    def __init__(self, waiting: Backlog | None, is_up: bool, now: int) -> None:
        self._values: list[tuple[str, str, float]] = [("store_up", "1 if this node can store submissions.", is_up)]
        if waiting:
            age = 0 if waiting.oldest_at is None else max(now - waiting.oldest_at, 0) / SECOND
            self._values += [
                ("deliveries_pending", "Deliveries in queues.", waiting.pending),
                ("deliveries_failed", "Deliveries in the error queue.", waiting.failed),
                ("oldest_pending_age_seconds", "The longest wait at the head of a queue that is not paused.", age),
                ("queues_held", "Queues that are held until their owners resume them.", waiting.held_queues),
                ("queues_paused", "Queues that their owners have paused.", waiting.paused_queues),
                ("queues_stalled", "Queues with no success in 30 minutes of retries.", waiting.stalled_queues),
                ("alerts_unsent", "Alerts that have not been emailed.", waiting.unsent_alerts),
                ("nodes", "Processes that deliver.", max(waiting.nodes, 1)),
            ]

    def collect(self) -> Iterator[GaugeMetricFamily]:
        for name, description, value in self._values:
            yield GaugeMetricFamily(f"formrelay_{name}", description, value)
