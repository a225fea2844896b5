"""What deliveries that cannot be sent cost the rest: in rate, memory, start-up and idle processor time."""

import asyncio

from benchmarks.relay.bench import Bench, Row
from benchmarks.relay.contender import rates_in_turn
from benchmarks.relay.errors import Unmeasurable
from benchmarks.relay.filling import multiply
from benchmarks.relay.installation import Api, Installation, fresh_formrelay, under_load
from benchmarks.relay.processes import peak_memory, processor_seconds
from benchmarks.relay.receivers import refusing
from formrelay.base.limits import MIB

_AN_HOUR = 3600
_WAITING_PER_FORM = 100


async def _block(api: Api, forms: list[str], queues_per_form: int) -> None:
    """Gives each queue one delivery, which is refused and waits an hour for its retry."""

    async def block(form: str, url: str) -> None:
        await api.add_form(form, *(f"{url}/{form}/{number}" for number in range(queues_per_form)), retry=[_AN_HOUR])
        await api.submit(form)

    with refusing() as url:
        await asyncio.gather(*(block(form, url) for form in forms))
        await api.until_waiting(len(forms) * queues_per_form)


async def backlog(bench: Bench) -> list[Row]:
    blocked, forms = bench.sizes.blocked_deliveries, [f"blocked-{n}" for n in range(bench.sizes.blocked_queues)]
    installation = await Installation.create(bench)
    async with installation.serving() as node:
        await _block(node.api, forms, 1)
    multiply(installation.storage, dict.fromkeys(forms, blocked // len(forms)))
    async with installation.serving() as node, fresh_formrelay(bench) as (_, without_backlog):
        behind, clear = await rates_in_turn(bench, await under_load(bench, [node]), without_backlog)
        memory = peak_memory(node.pid) / MIB
        found = sum(queue["pending"] for queue in await node.api.queues() if queue["state"] == "waiting")
    if found != blocked:
        raise Unmeasurable(f"formrelay reports {found:,} blocked deliveries, not {blocked:,}.")
    share = behind.per_second / clear.per_second
    return [
        Row(
            f"Rate with {blocked:,} deliveries blocked in other queues",
            f"{share:.0%}: {behind.per_second:,.0f} a second against {clear.per_second:,.0f}",
            "at least 80%",
            share >= 0.8,
        ),
        Row("Peak memory with that backlog, under load", f"{memory:.0f} MiB", "under 200 MiB", memory < 200),
        Row("Start-up with that backlog", f"{node.start_seconds:.2f} s", "under 3 s", node.start_seconds < 3),
    ]


async def idle(bench: Bench) -> list[Row]:
    queues, seconds = bench.sizes.waiting_queues, bench.sizes.idle_seconds
    async with (await Installation.create(bench)).serving() as node:
        await _block(node.api, [f"waiting-{n}" for n in range(queues // _WAITING_PER_FORM)], _WAITING_PER_FORM)
        before = processor_seconds(node.pid)
        await asyncio.sleep(seconds)
        share = (processor_seconds(node.pid) - before) / seconds
    result = f"{share:.2%} of one core, over {seconds:g} s"
    return [Row(f"Processor when idle with {queues:,} waiting queues", result, "under 1%", share < 0.01)]
