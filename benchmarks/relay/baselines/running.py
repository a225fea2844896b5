"""Starts the baselines, and finds the settings under which Celery is fastest on this machine."""

import signal
import sys
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace

from benchmarks.relay.bench import QUEUES, Bench, Sizes
from benchmarks.relay.contender import Contender
from benchmarks.relay.load import Endpoint
from benchmarks.relay.processes import free_port, installed, started

_CELERY_RELAY = "benchmarks.relay.baselines.celery_relay"


@dataclass(frozen=True)
class CelerySettings:
    pool: str
    concurrency: int
    workers: int = 1
    intake_threads: int = 0

    def __str__(self) -> str:
        return f"{self.workers} × {self.pool} of {self.concurrency}, {self.intake_threads} intake threads"


_POOLS = (
    CelerySettings("prefork", 2),
    CelerySettings("prefork", 8),
    CelerySettings("threads", 8),
    CelerySettings("gevent", 100),
    CelerySettings("solo", 1),
    CelerySettings("solo", 1, intake_threads=16),
    CelerySettings("solo", 1, workers=2),
    CelerySettings("solo", 1, workers=4),
)
_OTHER_INTAKE_THREADS = (4, 32)
_FINALISTS = 3
_tuned: dict[Sizes, CelerySettings] = {}  # so that one run tunes once


@asynccontextmanager
async def _intake(bench: Bench, module: str, variables: dict[str, str]) -> AsyncIterator[tuple[list[Endpoint], int]]:
    port, log = free_port(), bench.new_folder() / "intake.log"
    variables = variables | {"INTAKE_PORT": str(port), "RECEIVER_URL": bench.receiver.url}
    async with started(sys.executable, "-m", module, log=log, ready="Uvicorn running", variables=variables) as pid:
        yield [Endpoint(port, f"load-{number}", ordered=False) for number in range(QUEUES)], pid


@asynccontextmanager
async def storeless_relay(bench: Bench) -> AsyncIterator[Contender]:
    async with _intake(bench, "benchmarks.relay.baselines.storeless", {}) as (endpoints, pid):
        yield Contender(bench, endpoints, [pid])


@asynccontextmanager
async def celery_on_redis(bench: Bench, settings: CelerySettings) -> AsyncIterator[Contender]:
    folder, port = bench.new_folder(), free_port()
    redis = (
        installed("redis-server", "Install Debian's package of that name."),
        *("--bind", "127.0.0.1", "--port", port, "--dir", folder),
        *("--appendonly", "yes", "--appendfsync", "always", "--save", ""),
    )
    worker = (
        *(sys.executable, "-m", "celery", "--app", _CELERY_RELAY, "worker"),
        *("--pool", settings.pool, "--concurrency", settings.concurrency),
        *("--without-gossip", "--without-mingle", "--without-heartbeat"),
    )
    variables = {
        "CELERY_BROKER_URL": f"redis://127.0.0.1:{port}",
        "RECEIVER_URL": bench.receiver.url,
        "INTAKE_THREADS": str(settings.intake_threads),
    }
    async with AsyncExitStack() as stack:
        enter, pids = stack.enter_async_context, []
        redis_pid = await enter(started(*redis, log=folder / "redis.log", ready="Ready to accept"))
        for number in range(settings.workers):
            log = folder / f"worker-{number}.log"
            # It has nothing left to finish, and its own way of stopping takes seconds.
            pids.append(
                await enter(started(*worker, log=log, ready="[queues]", stop=signal.SIGKILL, variables=variables))
            )
        endpoints, intake_pid = await enter(_intake(bench, _CELERY_RELAY, variables))
        yield Contender(bench, endpoints, [intake_pid, *pids], redis_pid)


async def tune_celery(bench: Bench) -> CelerySettings:
    """Tries each pool, then the best of them behind other intakes, and then the best few again for longer."""
    if bench.sizes not in _tuned:
        short = bench.sizes.trial_submissions
        rates = await _trials(bench, _POOLS, short)
        best = max(rates, key=rates.__getitem__)
        rates |= await _trials(bench, [replace(best, intake_threads=each) for each in _OTHER_INTAKE_THREADS], short)
        finals = await _trials(bench, sorted(rates, key=rates.__getitem__)[-_FINALISTS:], bench.sizes.submissions)
        _tuned[bench.sizes] = max(finals, key=finals.__getitem__)
    return _tuned[bench.sizes]


async def _trials(bench: Bench, trials: Iterable[CelerySettings], submissions: int) -> dict[CelerySettings, float]:
    rates = {}
    for settings in trials:
        async with celery_on_redis(bench, settings) as celery:
            await celery.rate(QUEUES)
            rate = await celery.rate(submissions)
        print(f"  Celery, {settings}: {rate}", file=sys.stderr)
        rates[settings] = rate.per_second
    return rates
