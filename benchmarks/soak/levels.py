"""Whether memory and open files stay level, in the node that is spared from kills.

Its life since its last start is cut into four parts with equally many deliveries. The first lets caches fill. The
lowest value in the last part is compared with the lowest in the second: load makes peaks, but a leak lifts the floor.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from benchmarks.soak.record import Sample

MIB = 2**20
FEWEST_DELIVERIES = 5000  # in a shorter life, caches are still filling

_MEMORY_ALLOWANCE = 8 * MIB
_OTHER_FILES_ALLOWANCE = 10
_ESTABLISHED = "01"


class Level(NamedTuple):
    measure: str
    early: float
    late: float
    allowance: float


def sample(pid: int, deliveries: int) -> Sample:
    process = Path(f"/proc/{pid}")
    memory = 1024 * int((process / "status").read_text().partition("RssAnon:")[2].split()[0])
    files = []
    for descriptor in (process / "fd").iterdir():
        with suppress(FileNotFoundError):
            files.append(str(descriptor.readlink()))
    sockets = map(str.split, (process / "net/tcp").read_text().splitlines())
    live = {f"socket:[{columns[9]}]" for columns in sockets if columns[3] == _ESTABLISHED}
    return Sample(deliveries, memory, len(files), sum(file not in live for file in files))


def levels(samples: Sequence[Sample], most_connections: int) -> list[Level]:
    """Empty if the samples are too few to judge by. `most_connections` is how many the load can need at once."""
    if not samples or (span := samples[-1].deliveries - samples[0].deliveries) < FEWEST_DELIVERIES:
        return []
    early = [each for each in samples if 0.25 <= (each.deliveries - samples[0].deliveries) / span < 0.5]
    late = [each for each in samples if (each.deliveries - samples[0].deliveries) / span >= 0.75]
    if not early:
        return []

    def floors(name: str, unit: int = 1) -> tuple[float, float]:
        return min(map(attrgetter(name), early)) / unit, min(map(attrgetter(name), late)) / unit

    return [
        Level("memory in MiB", *floors("memory", MIB), _MEMORY_ALLOWANCE / MIB),
        Level("open files", *floors("files"), most_connections),
        Level("open files other than live connections", *floors("other_files"), _OTHER_FILES_ALLOWANCE),
    ]


def rises(found: Sequence[Level]) -> Iterator[str]:
    for measure, early, late, allowance in found:
        if late - early > allowance:
            yield f"The {measure} rose from {early:.0f} to {late:.0f}, which is more than {allowance:.0f}."
