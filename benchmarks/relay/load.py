"""Sends submissions and sees them arrive. A queue has one connection, so the order of its acceptances is known."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count, cycle
from time import perf_counter

from benchmarks.relay import survey
from benchmarks.relay.bench import ANSWERS, STEADY_RATE
from benchmarks.relay.errors import Unmeasurable
from benchmarks.relay.messages import Messages
from benchmarks.relay.receivers import Receiver

_PATIENCE_SECONDS = 20
_serials = count(1)


@dataclass(frozen=True)
class Endpoint:
    """Where to send the submissions for one queue. Its deliveries arrive at the path `/{form}`."""

    port: int
    form: str
    token: str = "unused"
    answers: int = ANSWERS
    ordered: bool = True


@dataclass
class Timings:
    """A run's times, in seconds. Each wait starts when a submission was due, even if its connection was busy."""

    acceptances: list[float] = field(default_factory=list)
    arrivals: list[float] = field(default_factory=list)
    elapsed: float = 0
    overtaken: int = 0


def percentile(values: Sequence[float], percent: float) -> float:
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


class _Run:
    def __init__(self, receiver: Receiver) -> None:
        self.receiver = receiver
        self.timings = Timings()
        self.senders: list[_Sender] = []
        self.to_follow = 0  # how many more are sent, each upon an acceptance
        self.outstanding = 0  # acceptances and arrivals
        self.fault: str | None = None
        self.ended = asyncio.Event()

    def tick_off(self) -> None:
        self.outstanding -= 1
        if not self.outstanding:
            self.ended.set()

    def fail(self, fault: str) -> None:
        self.fault = self.fault or fault
        self.ended.set()

    def _progress(self) -> tuple[int, int]:
        return len(self.timings.acceptances), len(self.timings.arrivals)

    async def finish(self) -> None:
        while self.outstanding and not self.fault:
            accepted, arrived = self._progress()
            self.ended.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self.ended.wait(), _PATIENCE_SECONDS)
            if self._progress() == (accepted, arrived):
                self.fail(f"{accepted:,} were accepted and {arrived:,} arrived. Then none, for {_PATIENCE_SECONDS} s.")
        if self.fault:
            raise Unmeasurable(self.fault)


class _Sender(Messages):
    def __init__(self, run: _Run, endpoint: Endpoint) -> None:
        super().__init__()
        self._run = run
        self._endpoint = endpoint
        self._path = f"/{endpoint.form}".encode()
        before, self._after = survey.around_serial(endpoint.answers)
        head = (
            f"POST /api/forms/{endpoint.form}/submissions HTTP/1.1\r\nHost: 127.0.0.1:{endpoint.port}\r\n"
            f"Authorization: Bearer {endpoint.token}\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(before) + survey.SERIAL_DIGITS + len(self._after)}\r\n\r\n"
        )
        self._before = head.encode() + before
        self._unanswered: deque[tuple[int, float]] = deque()
        self._last_arrived = 0

    def submit(self) -> None:
        serial, now = next(_serials), perf_counter()
        self._run.outstanding += 2
        self._run.receiver.awaited[serial] = partial(self._arrived, now)
        self._unanswered.append((serial, now))
        if len(self._unanswered) == 1:
            self._write(serial)

    def _write(self, serial: int) -> None:
        if self.transport.is_closing():
            self._run.fail("The server closed a connection of the load.")
        else:
            self.transport.write(b"%b%0*d%b" % (self._before, survey.SERIAL_DIGITS, serial, self._after))

    def message_received(self, message: bytearray) -> None:
        run = self._run
        if not message.startswith(b"HTTP/1.1 201"):
            run.fail(f"A submission was refused: {message.decode(errors='replace')}")
            return
        run.timings.acceptances.append(perf_counter() - self._unanswered.popleft()[1])
        if self._unanswered:
            self._write(self._unanswered[0][0])
        elif run.to_follow:
            run.to_follow -= 1
            self.submit()
        run.tick_off()

    def _arrived(self, due: float, serial: int, path: bytes) -> None:
        run = self._run
        run.timings.arrivals.append(perf_counter() - due)
        if path != self._path:
            run.fail(f"A submission to {self._endpoint.form} arrived at {path.decode()}.")
        if serial < self._last_arrived:
            run.timings.overtaken += 1
            if self._endpoint.ordered:
                run.fail(f"The submissions to {self._endpoint.form} arrived out of order.")
        self._last_arrived = max(serial, self._last_arrived)
        run.tick_off()


@asynccontextmanager
async def _running(receiver: Receiver, endpoints: Sequence[Endpoint]) -> AsyncIterator[_Run]:
    """A run of the load, which ends once all that the block has sent is accepted and has arrived."""
    run, loop = _Run(receiver), asyncio.get_running_loop()
    try:
        for endpoint in endpoints:
            run.senders.append(
                (await loop.create_connection(partial(_Sender, run, endpoint), "127.0.0.1", endpoint.port))[1]
            )
        started = perf_counter()
        yield run
        await run.finish()
        run.timings.elapsed = perf_counter() - started
    finally:
        for sender in run.senders:
            sender.transport.abort()


async def at_full_speed(receiver: Receiver, endpoints: Sequence[Endpoint], submissions: int) -> Timings:
    """Each endpoint sends its next submission as soon as its last is accepted."""
    async with _running(receiver, endpoints) as run:
        run.to_follow = max(0, submissions - len(endpoints))
        for sender in run.senders[:submissions]:
            sender.submit()
    return run.timings


async def at_fixed_rate(receiver: Receiver, endpoints: Sequence[Endpoint], during: Awaitable[object]) -> Timings:
    """Sends at a fixed rate, to each endpoint in turn and however slow the server is, until `during` is done."""

    async def pace(senders: list[_Sender]) -> None:
        started = perf_counter()
        for number, sender in enumerate(cycle(senders), 1):
            sender.submit()
            await asyncio.sleep(started + number / STEADY_RATE - perf_counter())

    async with _running(receiver, endpoints) as run:
        pacing = asyncio.create_task(pace(run.senders))
        try:
            await during
        finally:
            pacing.cancel()
    return run.timings
