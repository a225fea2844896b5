"""The rate beside the baselines, and the latency alone and beside failing queues."""

import asyncio
from time import perf_counter
from typing import Any

from benchmarks.relay.baselines.running import celery_on_redis, storeless_relay, tune_celery
from benchmarks.relay.bench import STEADY_RATE, Bench, Row
from benchmarks.relay.contender import rates_in_turn, spread
from benchmarks.relay.errors import Unmeasurable
from benchmarks.relay.installation import Api, fresh_formrelay
from benchmarks.relay.load import percentile
from benchmarks.relay.profiling import record_profile
from benchmarks.relay.receivers import receiving, refusing

_LATENCY_TARGET = 0.025
# On the standard schedule, a failing queue would do nothing at all in the time that is measured.
_FAILURE_EVERY_SECONDS = 10
_RETRIES = 50


async def rate(bench: Bench) -> list[Row]:
    settings = await tune_celery(bench)
    async with (
        fresh_formrelay(bench) as (node, formrelay),
        celery_on_redis(bench, settings) as celery,
        storeless_relay(bench) as storeless,
    ):
        own, celerys, most = await rates_in_turn(bench, formrelay, celery, storeless)
        if bench.profile:  # a round of its own, since profiling slows the server
            await record_profile(
                node.pid, bench.profile, bench.new_folder(), formrelay.rate(2 * bench.sizes.submissions)
            )
    ratio = own.per_second / celerys.per_second
    return [
        Row("Accepted and delivered: formrelay", str(own)),
        Row(f"Celery on Redis ({settings})", str(celerys)),
        Row("A relay that stores nothing", str(most)),
        Row("formrelay against Celery", f"{ratio:.2f} times", "at least 2 times", ratio >= 2),
    ]


async def latency(bench: Bench) -> list[Row]:
    queues = bench.sizes.failing_queues
    with refusing() as refusing_url:
        async with fresh_formrelay(bench) as (node, formrelay), receiving(hang=True) as hanging:
            await formrelay.warm_up()
            alone = (await formrelay.latency()).arrivals
            await _start_failing_queues(node.api, queues, hanging.url, refusing_url)
            beside = (await formrelay.latency()).arrivals
            troubled = sum(queue["pending"] for queue in await node.api.queues() if "/troubled-" in queue["url"])
    if troubled != queues or len(hanging.hung) < queues // 2:
        raise Unmeasurable(f"{troubled:,} of {queues:,} queues were in trouble, and {len(hanging.hung):,} hung.")
    ratio = percentile(beside, 99) / percentile(alone, 99)
    return [
        Row(
            f"Sending to arrival, at {STEADY_RATE} a second",
            spread(alone),
            "99% in 25 ms",
            percentile(alone, 99) <= _LATENCY_TARGET,
        ),
        Row(
            f"The same, beside {queues:,} queues that hang or refuse",
            f"{spread(beside)}; {ratio:.1f} times as long",
            "99% in 50 ms",
            percentile(beside, 99) <= 2 * _LATENCY_TARGET,
        ),
    ]


async def _start_failing_queues(api: Api, queues: int, hanging_url: str, refusing_url: str) -> None:
    """Half of the queues hang and half are refused. They start one by one, as the submissions of a day would."""
    forms = [f"troubled-{number}" for number in range(queues)]
    hang: dict[str, Any] = {"timeout": _FAILURE_EVERY_SECONDS, "retry": [0] * _RETRIES}
    refuse: dict[str, Any] = {"retry": [_FAILURE_EVERY_SECONDS] * _RETRIES}
    await asyncio.gather(
        *(api.add_form(form, f"{hanging_url}/{form}", **hang) for form in forms[::2]),
        *(api.add_form(form, f"{refusing_url}/{form}", **refuse) for form in forms[1::2]),
    )
    began = perf_counter()
    for number, form in enumerate(forms):
        await asyncio.sleep(began + number / STEADY_RATE - perf_counter())
        await api.submit(form)
