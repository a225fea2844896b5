"""The sizes and resources that every measure is given, and the table rows that it returns."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.relay.receivers import Receiver

QUEUES = 100
ANSWERS = 20
STEADY_RATE = 200


@dataclass(frozen=True)
class Sizes:
    rounds: int = 3  # a rate is the median of these
    submissions: int = 5_000  # in one round
    trial_submissions: int = 800  # to warm up, and to try one setting of Celery
    latency_seconds: float = 15
    failing_queues: int = 2_000
    blocked_queues: int = 1_000
    blocked_deliveries: int = 1_000_000
    waiting_queues: int = 10_000
    idle_seconds: float = 62  # long enough for the background tasks that run once a minute
    many_answers: int = 10_000
    backfilled: int = 100_000


QUICK = Sizes(
    rounds=1,
    submissions=500,
    trial_submissions=100,
    latency_seconds=2,
    failing_queues=200,
    blocked_queues=100,
    blocked_deliveries=10_000,
    waiting_queues=500,
    idle_seconds=3,
    many_answers=1_000,
    backfilled=5_000,
)


@dataclass(frozen=True)
class Bench:
    sizes: Sizes
    scratch: Path
    receiver: Receiver
    profile: Path | None = None

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))


@dataclass(frozen=True)
class Row:
    measure: str
    result: str
    target: str = ""
    met: bool | None = None  # None where there is no target
