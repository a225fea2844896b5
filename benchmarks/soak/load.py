"""Submits, edits and deletes, and records each change that is acknowledged."""

import asyncio
from collections import deque
from contextlib import suppress
from random import Random
from time import monotonic

import msgspec

from benchmarks.soak import survey
from benchmarks.soak.client import Client, Reply
from benchmarks.soak.receivers.http import HttpReceiver
from benchmarks.soak.record import Change, Record, Submission

_EDITS, _DELETIONS = 0.3, 0.1  # shares of all changes
_RECENT = 5  # half of the edits and deletions pick one of these newest, whose deliveries may still be under way
_LONGEST_WAIT_SECONDS = 1


class Author:
    """Makes one change at a time to one form. No other author touches its submissions, so it knows their state.

    It stays at most about `lead` submissions ahead of the receiver `pace`, so that the backlog is bounded.
    """

    def __init__(self, name: str, form: int, client: Client, random: Random, record: Record) -> None:
        self._name = name
        self._form = form
        self._client = client
        self._random = random
        self._record = record
        self._submitted = 0
        self._live: list[Submission] = []

    async def run(self, pace: HttpReceiver, lead: int, stop: asyncio.Event) -> None:
        newest: deque[int] = deque([0], maxlen=lead)
        while not stop.is_set():
            choice = self._random.random()
            if choice < _EDITS + _DELETIONS and self._live:
                count = len(self._live)
                index = self._random.randrange(self._random.choice((0, max(0, count - _RECENT))), count)
                if not await self._revise(self._live[index], delete=choice < _DELETIONS):
                    del self._live[index]
            else:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LONGEST_WAIT_SECONDS):
                        await pace.until_reached(self._form, newest[0])
                newest.append(await self._submit())

    def _draw(self, revision: int, status: str | None = None) -> Change:
        random = self._random
        status = status or random.choices(list(survey.STATUSES), list(survey.STATUSES.values()))[0]
        has_photo = status in survey.MIRROR.statuses and random.random() < 0.5
        return Change(revision, status, random.randrange(3), has_photo)

    async def _submit(self) -> int:
        self._submitted += 1
        submission, change = Submission(self._form, f"{self._name}-{self._submitted}", []), self._draw(1)
        document = {"key": submission.key, "answers": survey.answers(submission, change)}
        reply = await self._send(change, "POST", f"/forms/form{self._form}/submissions", document)
        if reply.status == 201 or (reply.status == 200 and reply.repeats):
            receipt = msgspec.json.decode(reply.body)
            submission.id, submission.respondent_id = receipt["id"], receipt["respondent_id"]
            submission.changes.append(change)
            self._record.submissions.append(submission)
            self._live.append(submission)
        else:
            self._refused(f"The submission {submission.key}", reply)
        return submission.respondent_id

    async def _revise(self, submission: Submission, *, delete: bool) -> bool:
        """Edit or delete a submission, and return whether it can be changed again.

        An edit names the revision that it starts from, so a try that was given up cannot undo a later edit. A repeat
        therefore gets 409 if an earlier try took effect, as that of a deletion gets 404.
        """
        last, path = submission.changes[-1], f"/submissions/{submission.id}"
        if delete:
            change = Change(last.revision + 1, None)
            reply = await self._send(change, "DELETE", path)
            is_done = reply.status == 204 or (reply.status == 404 and reply.repeats > 0)
        else:
            change = self._draw(last.revision + 1, self._random.choice((last.status, None)))
            answers = {key: value for key, value in survey.answers(submission, change).items() if key != "site"}
            reply = await self._send(change, "PATCH", path, {"revision": last.revision, "answers": answers})
            is_done = reply.status == 200 or (reply.status == 409 and reply.repeats > 0)
        if is_done:
            submission.changes.append(change)
        else:
            self._refused(f"{'The deletion' if delete else 'An edit'} of No. {submission.respondent_id}", reply)
        return is_done and not delete

    async def _send(self, change: Change, method: str, path: str, document: object = None) -> Reply:
        change.sent_at = monotonic()
        reply = await self._client.request(method, path, document)
        change.acknowledged_at = monotonic()
        self._record.repeated_requests += reply.repeats
        return reply

    def _refused(self, what: str, reply: Reply) -> None:
        self._record.refusals.append(f"{what} got {reply.status}: {reply.body.decode(errors='replace')}")
