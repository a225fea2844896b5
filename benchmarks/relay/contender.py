"""Something that relays submissions, and how fast it does so."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass

from benchmarks.relay.bench import Bench
from benchmarks.relay.load import Lane, Timings, flat_out, percentile, steadily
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
    lanes: list[Lane]
    pids: list[int]
    store_pid: int | None = None

    async def warm_up(self) -> None:
        await self.rate(self.bench.sizes.trial_submissions // 2)

    async def rate(self, submissions: int) -> Rate:
        """From the first submission's sending to the last one's arrival."""
        before = self._processor()
        timings = await flat_out(self.bench.receiver, self.lanes, submissions)
        own, store = ((now - then) / submissions for now, then in zip(self._processor(), before, strict=True))
        return Rate(submissions / timings.elapsed, own + store, store, timings.overtaken)

    async def latency(self) -> Timings:
        return await steadily(self.bench.receiver, self.lanes, asyncio.sleep(self.bench.sizes.latency_seconds))

    def _processor(self) -> tuple[float, float]:
        return sum(map(processor_seconds, self.pids)), processor_seconds(self.store_pid) if self.store_pid else 0


async def rates_in_turn(bench: Bench, *contenders: Contender) -> list[Rate]:
    """Each one's median. They take turns, so that a slow spell of the machine falls on all alike."""
    for contender in contenders:
        await contender.warm_up()
    rounds = [[await each.rate(bench.sizes.submissions) for each in contenders] for _ in range(bench.sizes.rounds)]
    return [median(rates) for rates in zip(*rounds, strict=True)]
