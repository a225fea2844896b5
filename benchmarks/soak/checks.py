"""Judges a record by the promises in docs/delivery.md and docs/several-machines.md."""

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from benchmarks.soak import survey
from benchmarks.soak.excuses import HOLD_UP_SECONDS, Excuses
from benchmarks.soak.record import STORE, Arrival, Change, Copy, Record, Submission
from benchmarks.soak.survey import Route

STORED = "what was acknowledged is stored"
ARRIVED = "every event arrived"
GENUINE = "nothing else arrived"
IN_ORDER = "events arrived in order"
REPEATS = "each repeat has a cause"
COPIES = "every copy ends true"
DELETIONS = "deleted copies are gone"
LEVEL = "memory and open files stay level"
CHECKS = (STORED, ARRIVED, GENUINE, IN_ORDER, REPEATS, COPIES, DELETIONS, LEVEL)


@dataclass
class Findings:
    problems: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # by check
    deliveries: Counter[str] = field(default_factory=Counter)  # by route, without repeats
    repeats: int = 0
    late: int = 0


def judge(record: Record) -> Findings:
    """Make every check but `LEVEL`."""
    findings = Findings()
    for refusal in record.refusals:
        findings.problems[STORED].append(refusal)
    for queue in record.undelivered:
        findings.problems[ARRIVED].append(queue)
    forms: defaultdict[int, dict[int, Submission]] = defaultdict(dict)
    for submission in record.submissions:
        if forms[submission.form].setdefault(submission.respondent_id, submission) is not submission:
            findings.problems[STORED].append(f"No. {submission.respondent_id} was given to two submissions.")
    for _, problem in _wrong_copies(Route(STORE, "tables"), record.submissions, record.copies[STORE]):
        findings.problems[STORED].append(problem)
    for route in survey.ROUTES:
        arrivals = {form: arrived for (name, form), arrived in record.arrivals.items() if name == route.name}
        for form in sorted(forms.keys() | arrivals.keys()):
            _Queue(route, form, forms[form], record, findings).judge(arrivals.get(form, []))
        copies = _http_copies(arrivals) if route.kind == "http" else record.copies[route.name]
        for check, problem in _wrong_copies(route, record.submissions, copies):
            findings.problems[check].append(problem)
    return findings


class _Queue:
    """Checks what one form's destination got."""

    def __init__(
        self, route: Route, form: int, submissions: dict[int, Submission], record: Record, findings: Findings
    ) -> None:
        self._route = route
        self._form = form
        self._submissions = submissions
        self._findings = findings
        self._events = {respondent_id: route.events(each) for respondent_id, each in submissions.items()}
        self._arrived: dict[tuple[int, int], Arrival] = {}  # the latest, by RespondentID and revision
        self._ids: set[bytes] = set()
        self._highest: dict[int, int] = {}  # revision, by RespondentID
        # For each arrival in its turn: its time, and when the newest change so far was sent.
        self._progress = [(0.0, 0.0)]
        self._head: Change | None = None  # the last that arrived in its turn
        self._excuses = Excuses(route, record)

    def judge(self, arrivals: Iterable[Arrival]) -> None:
        for arrival in arrivals:
            if change := self._change_in(arrival):
                earlier = self._arrived.get((arrival.respondent_id, change.revision))
                self._arrived[arrival.respondent_id, change.revision] = arrival
                self._check_order(arrival, change, is_repeat=earlier is not None)
                self._check_repeat(arrival, change, earlier)
        self._findings.deliveries[self._route.name] += len(self._arrived)
        for respondent_id, submission in self._submissions.items():
            self._check_complete(respondent_id, submission)

    def _report(self, check: str, respondent_id: int, revision: int, what: str) -> None:
        where = f"{self._route.name}, form {self._form}"
        self._findings.problems[check].append(f"{where}: revision {revision} of No. {respondent_id} {what}.")

    def _change_in(self, arrival: Arrival) -> Change | None:
        """The acknowledged change that an arrival tells of."""
        events, revision = self._events.get(arrival.respondent_id, {}), arrival.revision
        if arrival.event == "removed":
            revision = next((each for each, event in events.items() if each > revision and event == "deleted"), 0)
        allowed = {"written": ("created", "modified"), "removed": ("deleted",)}.get(arrival.event, (arrival.event,))
        if events.get(revision) not in allowed:
            self._report(GENUINE, arrival.respondent_id, arrival.revision, f"was {arrival.event} for no reason")
            return None
        submission = self._submissions[arrival.respondent_id]
        change = submission.changes[revision - 1]
        if arrival.answers is not None:
            expected = survey.digest(()) if arrival.event == "deleted" else _digest(submission, change)
            if arrival.answers != expected:
                self._report(GENUINE, arrival.respondent_id, revision, "arrived with other answers")
        return change

    def _check_order(self, arrival: Arrival, change: Change, *, is_repeat: bool) -> None:
        """A change is older than another for certain if it was acknowledged before that one was sent."""
        newest_sent_at = self._progress[-1][1]
        is_behind = change.revision < self._highest.get(arrival.respondent_id, 0)
        if self._route.keeps_whole_order and change is not self._head:
            is_behind = is_behind or is_repeat or change.acknowledged_at < newest_sent_at
        if not is_behind:
            self._highest[arrival.respondent_id], self._head = change.revision, change
            self._progress.append((arrival.at, max(newest_sent_at, change.sent_at)))
        elif self._excuses.explain_lateness(arrival):
            self._findings.late += 1
        else:
            self._report(IN_ORDER, arrival.respondent_id, change.revision, "arrived after a later change")

    def _check_repeat(self, arrival: Arrival, change: Change, earlier: Arrival | None) -> None:
        if earlier is None:
            if arrival.webhook_id in self._ids:
                self._report(REPEATS, arrival.respondent_id, change.revision, "has the webhook-id of another event")
            elif arrival.webhook_id:
                self._ids.add(arrival.webhook_id)
            return
        self._findings.repeats += 1
        if (arrival.webhook_id, arrival.body) != (earlier.webhook_id, earlier.body):
            self._report(REPEATS, arrival.respondent_id, change.revision, "came again with another id or other bytes")
        elif not self._excuses.explain_repeat(earlier, arrival):
            self._report(REPEATS, arrival.respondent_id, change.revision, "came again, and no fault explains that")

    def _check_complete(self, respondent_id: int, submission: Submission) -> None:
        """A deletion discards what is pending, which can be all that follows the last answers that arrived."""
        events = self._events[respondent_id]
        missing = [revision for revision in events if (respondent_id, revision) not in self._arrived]
        if missing and submission.is_deleted:
            with_answers = [each for each, event in events.items() if event != "deleted"]
            last = max((each for each in with_answers if each not in missing), default=0)
            missing = [
                each for each in missing if each < last or (each in with_answers and self._was_passed(submission, each))
            ]
        for revision in missing:
            self._report(ARRIVED, respondent_id, revision, f"never arrived as {events[revision]}")

    def _was_passed(self, deleted: Submission, revision: int) -> bool:
        """Whether the queue had gone on to later changes before the deletion, so that this one was not pending."""
        before = deleted.changes[-1].sent_at - (0 if self._route.at_once == 1 else HOLD_UP_SECONDS)
        arrived = bisect(self._progress, (before,))
        return arrived > 0 and self._progress[arrived - 1][1] > deleted.changes[revision - 1].acknowledged_at


def _digest(submission: Submission, change: Change) -> int:
    return survey.digest_of_answers(survey.answers(submission, change))


def _http_copies(arrivals: dict[int, list[Arrival]]) -> dict[tuple[int, int], Copy]:
    """What the receiver in docs/payloads.md would hold: it ignores a revision below the one that it has."""
    held: dict[tuple[int, int], Arrival] = {}
    for form, arrived in arrivals.items():
        for arrival in arrived:
            if arrival.revision >= held.get((form, arrival.respondent_id), arrival).revision:
                held[form, arrival.respondent_id] = arrival
    return {key: Copy(each.revision, each.answers or 0) for key, each in held.items() if each.event != "deleted"}


def _wrong_copies(
    route: Route, submissions: Iterable[Submission], copies: dict[tuple[int, int], Copy]
) -> Iterator[tuple[str, str]]:
    unwanted = dict(copies)
    for submission in submissions:
        newest = submission.changes[-1]
        if newest.status in route.statuses:
            true = Copy(newest.revision, _digest(submission, newest))
            if route.kind == "mirror":
                true.files = {survey.PHOTO: survey.note(submission, newest).encode()} if newest.has_photo else {}
            if (held := unwanted.pop((submission.form, submission.respondent_id), None)) != true:
                where = f"{route.name}, form {submission.form}"
                yield COPIES, f"{where}: No. {submission.respondent_id} is {held or 'missing'}, and not {true}."
    for (form, respondent_id), held in unwanted.items():
        yield DELETIONS, f"{route.name}, form {form}: No. {respondent_id} should not be there, but is {held}."
