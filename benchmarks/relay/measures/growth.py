"""Whether ten times the work takes about ten times as long, and whether other submissions are accepted meanwhile."""

from statistics import median
from time import perf_counter

from benchmarks.relay.bench import Bench, Row
from benchmarks.relay.contender import spread
from benchmarks.relay.errors import Unmeasurable
from benchmarks.relay.filling import multiply
from benchmarks.relay.installation import Api, Installation, fresh_formrelay, under_load
from benchmarks.relay.load import Timings, at_fixed_rate, at_full_speed

_STALL_SECONDS = 0.25
_LARGE_SUBMISSIONS = 9


def _rows(what: str, amount: int, small: float, large: float, meanwhile: Timings) -> list[Row]:
    return [
        Row(
            f"{amount:,} {what}, against {amount // 10:,}",
            f"{large / small:.1f} times: {large * 1000:,.0f} ms against {small * 1000:,.0f}",
            "at most 12 times",
            large / small <= 12,
        ),
        Row(
            "Sending to acceptance of others meanwhile",
            spread(meanwhile.acceptances),
            f"none over {_STALL_SECONDS * 1000:.0f} ms",
            max(meanwhile.acceptances) <= _STALL_SECONDS,
        ),
    ]


async def answers(bench: Bench) -> list[Row]:
    many = bench.sizes.many_answers
    async with fresh_formrelay(bench) as (node, formrelay):
        await formrelay.warm_up()
        small, large = [await node.api.add_endpoint(bench, f"of-{size}", size) for size in (many // 10, many)]
        turns = [
            [(await at_full_speed(bench.receiver, [endpoint], 1)).elapsed for endpoint in (small, large)]
            for _ in range(_LARGE_SUBMISSIONS)
        ]
        meanwhile = await at_fixed_rate(
            bench.receiver, formrelay.endpoints, at_full_speed(bench.receiver, [large], _LARGE_SUBMISSIONS)
        )
    small_seconds, large_seconds = map(median, zip(*turns, strict=True))
    return _rows("answers in a submission", many, small_seconds, large_seconds, meanwhile)


async def backfill(bench: Bench) -> list[Row]:
    many = bench.sizes.backfilled
    stored = {"few": many // 10, "many": many}
    installation = await Installation.create(bench)
    async with installation.serving() as node:
        for form in stored:
            await node.api.add_form(form)
            await node.api.submit(form)
    multiply(installation.storage, stored)
    seconds: dict[str, float] = {}

    async def fill(api: Api, form: str) -> None:
        destination = await api.add_destination(form, f"{bench.receiver.url}/{form}")
        await api.call("POST", f"/api/queues/{destination['queue']}/pause")  # what is timed is the queueing
        began = perf_counter()
        queued = (await api.call("POST", f"/api/destinations/{destination['id']}/backfill"))["queued"]
        seconds[form] = perf_counter() - began
        if queued != stored[form]:
            raise Unmeasurable(f"A backfill of {stored[form]:,} submissions queued {queued:,}.")

    async with installation.serving() as node:
        formrelay = await under_load(bench, [node])
        await formrelay.warm_up()
        await at_fixed_rate(bench.receiver, formrelay.endpoints, fill(node.api, "few"))
        meanwhile = await at_fixed_rate(bench.receiver, formrelay.endpoints, fill(node.api, "many"))
    return _rows("submissions in a backfill", many, seconds["few"], seconds["many"], meanwhile)
