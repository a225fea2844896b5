"""The rate on PostgreSQL, and the database's part of the work. One owner's changes take turns; many owners' do not."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from benchmarks.relay.baselines.running import celery_on_redis, tune_celery
from benchmarks.relay.bench import QUEUES, Bench, Row
from benchmarks.relay.contender import Contender, Rate, rates_in_turn, spread
from benchmarks.relay.distance import DELAY_SECONDS, at_a_distance
from benchmarks.relay.installation import Installation, under_load
from benchmarks.relay.postgres_server import postgres_server

_SET_UPS = [(nodes, owners) for owners in (1, QUEUES) for nodes in (1, 2)]


async def postgres(bench: Bench) -> list[Row]:
    settings = await tune_celery(bench)
    async with AsyncExitStack() as stack:
        celery = await stack.enter_async_context(celery_on_redis(bench, settings))
        own = [await stack.enter_async_context(_formrelay(bench, *each, is_far=False)) for each in _SET_UPS]
        celerys, *rates = await rates_in_turn(bench, celery, *own)
        waits = (await own[0].latency()).arrivals
    ratio = rates[0].per_second / celerys.per_second
    return [
        Row(f"Celery on Redis ({settings})", str(celerys)),
        *_rows("On PostgreSQL", rates, waits, target="more than 1"),
        Row("One node on PostgreSQL against Celery", f"{ratio:.2f} times", "at least 1", ratio >= 1),
    ]


async def far_postgres(bench: Bench) -> list[Row]:
    async with AsyncExitStack() as stack:
        own = [await stack.enter_async_context(_formrelay(bench, *each, is_far=True)) for each in _SET_UPS]
        rates = await rates_in_turn(bench, *own)
        waits = (await own[0].latency()).arrivals
    return _rows(f"On PostgreSQL, {DELAY_SECONDS * 1000:g} ms away", rates, waits)


@asynccontextmanager
async def _formrelay(bench: Bench, nodes: int, owners: int, *, is_far: bool) -> AsyncIterator[Contender]:
    async with postgres_server() as (url, pid), AsyncExitStack() as stack:
        if is_far:
            url = await stack.enter_async_context(at_a_distance(url, bench.new_folder()))
        installation = await Installation.create(bench, owners=owners, database=url)
        serving = [await stack.enter_async_context(installation.serving()) for _ in range(nodes)]
        yield await under_load(bench, serving, pid)


def _rows(where: str, rates: list[Rate], waits: list[float], target: str = "") -> list[Row]:
    rows = [
        Row(
            f"{where}: {nodes} node{'s' * (nodes > 1)}, {owners} owner{'s' * (owners > 1)}",
            f"{rate}, {rate.store_processor * 1000:.2f} in the database",
        )
        for (nodes, owners), rate in zip(_SET_UPS, rates, strict=True)
    ]
    for owners, (one, two) in (("one owner", rates[:2]), (f"{QUEUES} owners", rates[2:])):
        gain = two.per_second / one.per_second
        rows.append(
            Row(f"{where}: two nodes against one, {owners}", f"{gain:.2f} times", target, gain > 1 if target else None)
        )
    return [*rows, Row(f"{where}: sending to arrival, on one node", spread(waits))]
