"""Measures the rate of a contender: formrelay, or one of the baselines that it is compared with."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass

from benchmarks.relay.bench import Bench
from benchmarks.relay.load import Endpoint, Timings, at_fixed_rate, at_full_speed, percentile
from benchmarks.relay.processes import processor_seconds


@dataclass(frozen=True, order=True)
class Rate:
    per_second: float
    processor: float  # seconds for each submission, in all the contender's processes
    store_processor: float  # the part of that in Redis or PostgreSQL
    overtaken: int

    def __str__(self) -> str:
        disorder = f"; {self.overtaken:,} out of order" if self.overtaken else ""
        return f"{self.per_second:,.0f} a second; {self.processor * 1000:.2f} ms of processor each{disorder}"


def median(rates: Iterable[Rate]) -> Rate:
    ranked = sorted(rates)
    return ranked[len(ranked) // 2]


def spread(waits: list[float]) -> str:
    middle, most, longest = (percentile(waits, percent) * 1000 for percent in (50, 99, 100))
    return f"99% in {most:.1f} ms; median {middle:.1f}, longest {longest:.0f}"


@dataclass(frozen=True)
class Contender:
    bench: Bench
    endpoints: list[Endpoint]
    pids: list[int]
    store_pid: int | None = None

    async def warm_up(self) -> None:
        await self.rate(self.bench.sizes.trial_submissions // 2)

    async def rate(self, submissions: int) -> Rate:
        """Measures the rate, from when the first submission is sent until the last one arrives."""
        before = self._processor()
        timings = await at_full_speed(self.bench.receiver, self.endpoints, submissions)
        own, store = ((now - then) / submissions for now, then in zip(self._processor(), before, strict=True))
        return Rate(submissions / timings.elapsed, own + store, store, timings.overtaken)

    async def latency(self) -> Timings:
        return await at_fixed_rate(self.bench.receiver, self.endpoints, asyncio.sleep(self.bench.sizes.latency_seconds))

    def _processor(self) -> tuple[float, float]:
        return sum(map(processor_seconds, self.pids)), processor_seconds(self.store_pid) if self.store_pid else 0


async def rates_in_turn(bench: Bench, *contenders: Contender) -> list[Rate]:
    """The median rate of each contender. They take turns, so that a slow period of the machine affects all equally."""
    for contender in contenders:
        await contender.warm_up()
    rounds = [[await each.rate(bench.sizes.submissions) for each in contenders] for _ in range(bench.sizes.rounds)]
    return [median(rates) for rates in zip(*rounds, strict=True)]
