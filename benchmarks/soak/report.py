"""What a run prints at its end."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from benchmarks.soak import checks, levels
from benchmarks.soak.checks import Findings
from benchmarks.soak.record import Fault, Record

_MOST_SHOWN = 5


def mix(faults: Iterable[Fault]) -> list[tuple[str, int]]:
    return sorted(Counter(fault.kind for fault in faults).items())


def figures(record: Record, findings: Findings, found: Sequence[levels.Level], seconds: float) -> Iterator[str]:
    deletions = sum(submission.is_deleted for submission in record.submissions)
    edits = sum(len(submission.changes) - 1 for submission in record.submissions) - deletions
    counts = [
        ("deliveries", findings.deliveries.total()),
        *((f"deliveries to {route}", count) for route, count in findings.deliveries.items()),
        ("submissions acknowledged", len(record.submissions)),
        ("edits acknowledged", edits),
        ("deletions acknowledged", deletions),
        ("requests repeated after no reply or 503", record.repeated_requests),
        ("faults", len(record.faults)),
        *((f"faults: {kind}", count) for kind, count in mix(record.faults)),
        ("repeats seen by receivers", findings.repeats),
        ("late arrivals after a freeze", findings.late),
        ("seconds, until the queues were empty", round(seconds)),
        ("deliveries a second", round(findings.deliveries.total() / seconds)),
    ]
    if found:
        counts.append(
            ("deliveries while node 1 was watched", record.samples[-1].deliveries - record.samples[0].deliveries)
        )
    yield from ("| figure | result |", "|---|---|")
    yield from (f"| {name} | {count:,} |" for name, count in counts)
    yield from (f"| {level.measure}, early and late | {level.early:.0f}, {level.late:.0f} |" for level in found)


def verdicts(findings: Findings, *, levels_judged: bool) -> Iterator[str]:
    yield from ("| check | result |", "|---|---|")
    for check in checks.CHECKS:
        if problems := findings.problems.get(check):
            yield f"| {check} | FAILED, {len(problems):,} times |"
        elif check == checks.LEVEL and not levels_judged:
            yield f"| {check} | not judged: it needs {levels.FEWEST_DELIVERIES:,} deliveries after the last kill |"
        else:
            yield f"| {check} | passed |"


def problems(findings: Findings, most: int | None = _MOST_SHOWN) -> Iterator[str]:
    for check, found in findings.problems.items():
        yield f'\nAgainst "{check}":'
        yield from (f"- {problem}" for problem in found[:most])
