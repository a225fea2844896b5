"""How near one queue comes to the rate that `parallel` allows, when its receiver is slow."""

import asyncio
from statistics import median
from time import perf_counter

from benchmarks.relay.bench import Bench, Row
from benchmarks.relay.errors import Unmeasurable
from benchmarks.relay.filling import multiply
from benchmarks.relay.installation import Installation
from benchmarks.relay.receivers import answering_slowly

_PARALLEL = 50
_REPLY_SECONDS = 0.2
_POLL_SECONDS = 0.1


async def parallel(bench: Bench) -> list[Row]:
    rate = median([await _round(bench) for _ in range(bench.sizes.rounds)])
    most = _PARALLEL / _REPLY_SECONDS
    return [
        Row(
            f"Rate of one queue, {_PARALLEL} at a time to a receiver that takes {_REPLY_SECONDS * 1000:.0f} ms",
            f"{rate:,.0f} a second: {rate / most:.0%} of {most:,.0f}",
            "at least 90%",
            rate / most >= 0.9,
        )
    ]


async def _round(bench: Bench) -> float:
    """Deliveries a second, from resuming a full queue to the receiver's last reply."""
    total, installation = bench.sizes.submissions, await Installation.create(bench)
    async with installation.serving() as node:
        await node.api.add_form("slow")
        await node.api.submit("slow")
    multiply(installation.storage, {"slow": total})
    async with installation.serving() as node, answering_slowly(_REPLY_SECONDS) as receiver:
        destination = await node.api.add_destination("slow", receiver.url, parallel=_PARALLEL)
        path, queue = f"/api/destinations/{destination['id']}", f"/api/queues/{destination['queue']}"
        await node.api.call("POST", f"{queue}/pause")
        await node.api.call("POST", f"{path}/backfill")
        began = perf_counter()
        await node.api.call("POST", f"{queue}/resume")
        while len(receiver.replied_at) < total:
            await asyncio.sleep(_POLL_SECONDS)
        while (counts := await node.api.call("GET", path))["waiting"]:
            await asyncio.sleep(_POLL_SECONDS)
    if (counts["in_step"], len(receiver.replied_at), receiver.most_at_once) != (total, total, _PARALLEL):
        raise Unmeasurable(
            f"Of {total:,} submissions, {counts['in_step']:,} are in step after {len(receiver.replied_at):,} requests, "
            f"with up to {receiver.most_at_once} at once."
        )
    return total / (receiver.replied_at[-1] - began)
