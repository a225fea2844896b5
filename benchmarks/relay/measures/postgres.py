"""The rate on PostgreSQL, and the database's part of the work. One owner's changes take turns; many owners' do not."""

from contextlib import AsyncExitStack

from benchmarks.relay.bench import QUEUES, Bench, Row
from benchmarks.relay.installation import Installation, under_load
from benchmarks.relay.postgres_server import postgres_server


async def postgres(bench: Bench) -> list[Row]:
    return [await _rate(bench, nodes, owners) for owners in (1, QUEUES) for nodes in (1, 2)]


async def _rate(bench: Bench, nodes: int, owners: int) -> Row:
    async with postgres_server() as (url, pid), AsyncExitStack() as stack:
        installation = await Installation.create(bench, owners=owners, database=url)
        serving = [await stack.enter_async_context(installation.serving()) for _ in range(nodes)]
        formrelay = await under_load(bench, serving, pid)
        await formrelay.warm_up()
        rate = await formrelay.rate(bench.sizes.postgres_submissions)
    return Row(
        f"On PostgreSQL: {nodes} node{'s' * (nodes > 1)}, {owners} owner{'s' * (owners > 1)}",
        f"{rate}, {rate.store_processor * 1000:.2f} ({rate.store_processor / rate.processor:.0%}) in the database",
    )
