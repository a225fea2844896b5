"""The soak in its short form, and proof that each of its checks fails on a record that was tampered with."""

import asyncio
import dataclasses
import re
import shutil
import subprocess
import sys
from collections import Counter
from random import Random

import pytest
from msgspec.structs import replace

from benchmarks.soak import checks, faults, levels, survey
from benchmarks.soak.plants import PLANTS
from benchmarks.soak.receivers.http import BUSY, SILENT
from benchmarks.soak.record import STORE, Arrival, Change, Copy, Fault, Record, Sample, Submission
from benchmarks.soak.survey import MIRROR, ORDERED, PARALLEL, TABLES
from tests.support.samples import ROOT

ON_ONE_NODE = {"kill", "freeze", "tables restart", "receiver down"}
ON_TWO_NODES = ON_ONE_NODE | {"long freeze", "store restart"}
# With it the long freeze starts at once, and the kill is of the other node. So both leases run out in the same wait.
SEED = 55569


async def short_soak(store, fault_count, *more):
    flags = f"--store={store} --deliveries=240 --faults={fault_count} --forms=2 --seed={SEED} --minutes=3"
    soak = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "benchmarks.soak", *flags.split(), *more),
        cwd=ROOT,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    try:
        printed = (await soak.stdout.read()).decode()
    except BaseException:
        soak.terminate()
        raise
    finally:
        await soak.wait()
    return soak.returncode, printed


async def test_a_short_soak_passes_on_both_stores():
    """They run together, since two nodes spend most of their time waiting for a lease to end."""
    stores = {"sqlite": ON_ONE_NODE, "postgres": ON_TWO_NODES}
    runs = await asyncio.gather(*(short_soak(store, len(kinds)) for store, kinds in stores.items()))

    for kinds, (status, printed) in zip(stores.values(), runs, strict=True):
        assert status == 0, printed
        rows = dict(re.findall(r"^\| (.*) \| (.*) \|$", printed, re.MULTILINE))
        assert {name.removeprefix("faults: ") for name in rows if name.startswith("faults: ")} == kinds, printed
        assert all(rows[f"deliveries to {route.name}"] != "0" for route in survey.ROUTES), printed
        assert "0" not in (rows["edits acknowledged"], rows["deletions acknowledged"]), printed


async def test_a_short_soak_finds_a_planted_bug():
    status, printed = await short_soak("sqlite", 0, "--plant=repeat")
    shutil.rmtree(re.search(r"are kept in (.*)\.$", printed)[1])

    assert (status, re.findall(r"^\| (.*) \| FAILED", printed, re.MULTILINE)[-1:]) == (1, [checks.REPEATS]), printed


def test_every_bug_can_be_planted():
    planting = "from benchmarks.soak.plants import PLANTS; print(len([plant() for plant in PLANTS.values()]))"
    assert subprocess.check_output([sys.executable, "-c", planting], cwd=ROOT, text=True) == f"{len(PLANTS)}\n"


@pytest.mark.parametrize(("nodes", "kinds"), [(["a"], ON_ONE_NODE), (["a", "b"], ON_TWO_NODES)])
def test_a_seed_gives_one_plan_that_spares_the_first_node_in_the_end(nodes, kinds):
    plan = faults.plan(1000, 1_000_000, nodes, Random(1))

    assert plan == faults.plan(1000, 1_000_000, nodes, Random(1))
    counts = Counter(fault.kind for fault in plan)
    assert counts.total() == 1000
    assert set(counts) == kinds
    assert all(counts[kind] >= 100 for kind in kinds - {"long freeze"})
    assert max(fault.due for fault in plan if (fault.kind, fault.target) == ("kill", "a")) <= 600_000


EDITED, PLAIN, DELETED = 1, 2, 3


@pytest.fixture
def record():
    """Three submissions that every route but one takes, each change sent after the last, and all delivered in turn."""
    histories = {EDITED: ["urgent"] * 3, PLAIN: ["urgent"], DELETED: ["urgent", "urgent", None]}
    made, now = Record(copies={STORE: {}, TABLES.name: {}, MIRROR.name: {}}), 0
    for number, statuses in histories.items():
        made.submissions.append(submission := Submission(0, f"key-{number}", [], respondent_id=number))
        for revision, status in enumerate(statuses, 1):
            now += 1
            submission.changes.append(change := Change(revision, status, 1, False, now, now + 0.1))
            digest = survey.digest_of_answers(survey.answers(submission, change)) if status else survey.digest(())
            for route in survey.ROUTES:
                if not (event := route.events(submission).get(revision)):
                    continue
                if route.kind == "http":
                    arrival = Arrival(now, number, revision, event, digest, b"%d" % now, now)
                else:
                    arrival = Arrival(now, number, *((revision, "written") if status else (revision - 1, "removed")))
                made.arrivals[route.name, 0].append(arrival)
        if status:
            for name, copies in made.copies.items():
                copies[0, number] = Copy(revision, digest, {} if name == MIRROR.name else None)
    return made


def failed(record):
    return set(checks.judge(record).problems)


def test_a_true_record_passes(record):
    findings = checks.judge(record)

    assert not findings.problems
    assert [findings.deliveries[route.name] for route in survey.ROUTES] == [7, 7, 7, 0, 7, 7]


def test_an_acknowledged_submission_must_be_stored(record):
    del record.copies[STORE][0, PLAIN]
    assert failed(record) == {checks.STORED}


@pytest.mark.parametrize("route", [ORDERED, PARALLEL, TABLES, MIRROR], ids=lambda route: route.name)
class TestEachKindOfDestination:
    @pytest.mark.parametrize("position", [1, 4], ids=["before an edit", "before an edit and a deletion"])
    def test_a_lost_event_fails_although_the_copy_ends_true(self, record, route, position):
        del record.arrivals[route.name, 0][position]
        assert failed(record) == {checks.ARRIVED}

    def test_a_deletion_may_discard_what_was_pending(self, record, route):
        del record.arrivals[route.name, 0][5]
        assert failed(record) == set()

    def test_a_deletion_does_not_excuse_what_the_queue_had_passed(self, record, route):
        def is_missed(deleted_at):
            lost = Submission(0, "lost", [Change(1, "urgent"), Change(2, None, sent_at=deleted_at)], respondent_id=4)
            findings = checks.judge(dataclasses.replace(record, submissions=[*record.submissions, lost]))
            return any(each.startswith(f"{route.name},") for each in findings.problems[checks.ARRIVED])

        assert [*map(is_missed, (0.5, 2, 60))] == [False, route.at_once == 1, True]

    def test_revisions_must_not_swap(self, record, route):
        arrivals = record.arrivals[route.name, 0]
        arrivals[0], arrivals[1] = arrivals[1], arrivals[0]
        assert failed(record) == {checks.IN_ORDER}

    def test_submissions_may_swap_unless_the_whole_queue_is_ordered(self, record, route):
        arrivals = record.arrivals[route.name, 0]
        arrivals[2], arrivals[3] = arrivals[3], arrivals[2]
        assert failed(record) == ({checks.IN_ORDER} if route is ORDERED else set())

    def test_an_event_that_nobody_caused_fails(self, record, route):
        arrivals = record.arrivals[route.name, 0]
        arrivals.append(replace(arrivals[-1], respondent_id=9))
        assert failed(record) == {checks.GENUINE}

    def test_a_repeat_needs_a_fault(self, record, route):
        arrivals = record.arrivals[route.name, 0]
        arrivals.append(replace(arrivals[-1], at=20))
        for kind, explains in {"freeze": False, "store restart": route is MIRROR, "kill": True}.items():
            record.faults = [Fault(kind, "node 1", began_at=7, ended_at=8)]
            assert failed(record) == (set() if explains else {checks.REPEATS})

        arrivals.append(replace(arrivals[-1], at=21))
        assert failed(record) == {checks.REPEATS}


def test_changes_that_were_under_way_together_may_arrive_in_either_order(record):
    record.submissions[1].changes[0].sent_at = record.submissions[0].changes[2].sent_at
    arrivals = record.arrivals[ORDERED.name, 0]
    arrivals[2], arrivals[3] = arrivals[3], arrivals[2]
    assert failed(record) == set()


def test_other_answers_fail(record):
    record.arrivals[ORDERED.name, 0][1].answers += 1
    assert failed(record) == {checks.GENUINE}


@pytest.mark.parametrize(
    ("manner", "began_at", "repeat", "is_explained"),
    [
        pytest.param(SILENT, 7, {"at": 9}, True, id="in time"),
        pytest.param(SILENT, 7, {"at": 9, "webhook_id": b"other"}, False, id="another id"),
        pytest.param(SILENT, 7, {"at": 9, "body": 0}, False, id="other bytes"),
        pytest.param(BUSY, 7, {"at": 9}, False, id="nothing was taken"),
        pytest.param(SILENT, 1, {"at": 9}, False, id="over before the attempt"),
        pytest.param(SILENT, 10, {"at": 9}, False, id="after the repeat"),
        pytest.param(SILENT, 20, {"at": 22}, False, id="long after the attempt"),
        pytest.param(SILENT, 7, {"at": 60}, False, id="long before the repeat"),
    ],
)
def test_an_outage_explains_an_exact_repeat_of_what_it_caught(record, manner, began_at, repeat, is_explained):
    arrivals = record.arrivals[PARALLEL.name, 0]
    arrivals.append(replace(arrivals[-1], **repeat))
    record.faults = [Fault("receiver down", PARALLEL.name, manner=manner, began_at=began_at, ended_at=began_at + 1)]
    assert failed(record) == (set() if is_explained else {checks.REPEATS})


@pytest.mark.parametrize(
    ("kind", "route", "expected"),
    [
        ("long freeze", ORDERED, set()),
        ("freeze", ORDERED, {checks.IN_ORDER, checks.REPEATS}),
        ("kill", ORDERED, {checks.IN_ORDER}),
        ("long freeze", TABLES, {checks.IN_ORDER}),
    ],
)
def test_only_a_node_that_lost_its_lease_may_be_late_and_never_in_tables(record, kind, route, expected):
    record.faults = [Fault(kind, "node 1", began_at=1, ended_at=19)]
    arrivals = record.arrivals[route.name, 0]
    arrivals.append(replace(arrivals[0], at=20))
    assert failed(record) == expected


@pytest.mark.parametrize(
    ("route", "changes"),
    [(TABLES, {"answers": 0}), (MIRROR, {"revision": 2}), (MIRROR, {"files": {".submission.json.part": b""}})],
)
def test_a_stale_copy_fails(record, route, changes):
    copies = record.copies[route.name]
    copies[0, EDITED] = replace(copies[0, EDITED], **changes)
    assert failed(record) == {checks.COPIES}


def test_a_missed_deletion_fails_in_a_mirror(record):
    record.copies[MIRROR.name][0, DELETED] = Copy(2, 0, {})
    assert failed(record) == {checks.DELETIONS}


def test_a_missed_deletion_fails_by_http(record):
    record.arrivals[PARALLEL.name, 0].pop()
    assert failed(record) == {checks.DELETIONS}


@pytest.mark.parametrize(
    ("measure", "step", "named"),
    [("memory", levels.MIB // 4, "memory in MiB"), ("files", 3, "open files"), ("other_files", 1, "open files other")],
)
def test_a_rising_floor_fails_and_peaks_and_warming_up_do_not(measure, step, named):
    def rises(height):
        samples = [replace(Sample(1000 * number, 0, 0, 0), **{measure: step * height(number)}) for number in range(100)]
        return list(levels.rises(levels.levels(samples, most_connections=100)))

    [rise] = rises(lambda number: number)
    assert named in rise
    assert rises(lambda number: number % 2 * number * 10) == []
    assert rises(lambda number: min(number, 25) * 10) == []
