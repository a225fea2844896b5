"""Whatever happens, a receiver's copy ends up true, and never goes back in time."""

import asyncio
from collections import Counter, defaultdict
from contextlib import AsyncExitStack

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from formrelay.base.clock import HOUR, MINUTE
from formrelay.store.backup import back_up, restore
from tests.support.receiver import DocumentedCopy, Receiver
from tests.support.server import Server

CONDITIONS = {
    "": lambda answers: True,
    "status.unsafe": lambda answers: answers["status"] == "unsafe",
    "status.safe OR note == 'b'": lambda answers: answers["status"] == "safe" or answers["note"] == "b",
}
KINDS = ("sender", "trigger")

some_answers = st.fixed_dictionaries({"status": st.sampled_from(["safe", "unsafe"]), "note": st.sampled_from("abc")})
some_kind = st.sampled_from(KINDS)
some_index = st.integers(0, 99)
some_mood = st.sampled_from(["refuses", "healthy", "loses its reply", "down", "broken", "acts late"])
some_events = st.sampled_from([None, None, ["created"], ["modified", "deleted"], ["created", "modified"]])


class Receivers:
    """One documented receiver for each kind and path. It also notes requests that overlap or come out of order."""

    def __init__(self):
        self.copies = defaultdict(DocumentedCopy)
        self.late = []  # requests that got a gateway's timeout, and have not been acted on yet
        self.newest_seen = {}
        self.went_back = []
        self.under_way = Counter()
        self.overlapped = []
        self.most = 1  # requests at the same time for one destination
        self.mood = "healthy"
        self.awake = asyncio.Event()
        self.awake.set()

    async def reply(self, request):
        kind = "trigger" if request.method == "GET" else "sender"
        _, key, revision = request.summary
        if (
            self.under_way[kind, key]
            or sum(count for each, count in self.under_way.items() if each[0] == kind) >= self.most
        ):
            self.overlapped.append((kind, *request.summary))
        self.under_way[kind, key] += 1
        await self.awake.wait()
        self.under_way[kind, key] -= 1
        if revision < self.newest_seen.get((kind, key), 0):
            self.went_back.append((kind, key, revision))
        if self.mood == "healthy":
            self.newest_seen[kind, key] = revision
        if self.mood in ("healthy", "loses its reply"):
            self.copies[kind, request.path].apply(request)
        elif self.mood == "acts late":
            self.late.append((kind, request))
        return {"healthy": 200, "down": 503, "broken": 500, "refuses": 400}.get(self.mood, 504)

    def act_on_late_requests(self):
        for kind, request in self.late:
            self.copies[kind, request.path].apply(request)
        self.late.clear()


class Relaying(RuleBasedStateMachine):
    """Hypothesis leaves out many rules in each run, so each rule brings its own trouble."""

    def __init__(self, new_storage, folder):
        super().__init__()
        self._runner = asyncio.Runner()
        self._stack = AsyncExitStack()
        self._new_storage, self._backup_file = new_storage, folder / "backup"
        self.do = self._runner.run
        self.stored = {}  # key: (id, revision, answers)
        self.keys = []  # of all that the store has ever had, since a restore cannot know of later ones
        self.backed_up = None
        self.count = 0
        self.do(self._start(new_storage()))

    async def _start(self, storage):
        self.receiver = Receivers()
        self.listening = await self._stack.enter_async_context(Receiver())
        self.listening.reply = self.receiver.reply
        self.server = await self._stack.enter_async_context(Server(storage))
        self.api = await self.server.new_owner("owner@example.org")
        await self.api.publish()
        self.destinations = {}
        for kind in KINDS:
            fields = {"kind": kind, "data": "simple", "when": "status.unsafe", "retry": [60]}
            added = await self.api.add_destination(f"{self.listening.url}/{kind}", **fields)
            self.destinations[kind] = f"/api/destinations/{added['id']}"

    def _wait(self):
        if self.receiver.awake.is_set():
            self.do(self.server.until_idle())

    def _pick(self, index):
        return sorted(self.stored)[index % len(self.stored)]

    @initialize(mood=some_mood, parallel=st.sampled_from([1, 3]))
    def begin_with_submissions_on_each_side_of_the_condition(self, mood, parallel):
        self.receiver.most = parallel
        for path in self.destinations.values():
            self.do(self.api.patch(path, {"parallel": parallel}))
        self.change_mood(mood)
        for status in ("unsafe", "unsafe", "safe"):
            self.submit({"status": status, "note": "a"})

    @rule(answers=some_answers)
    def submit(self, answers):
        self.count += 1
        self.keys.append(str(self.count))
        self.stored[str(self.count)] = (self.do(self.api.submit(str(self.count), **answers))["id"], 1, answers)

    @precondition(lambda self: self.stored)
    @rule(index=some_index, edits=st.lists(some_answers, min_size=1, max_size=3), mood=some_mood)
    def edit(self, index, edits, mood):
        self.change_mood(mood)
        key = self._pick(index)
        for answers in edits:
            submission_id, revision, before = self.stored[key]
            number = self.do(self.api.edit({"id": submission_id}, **answers))["revision"]
            assert number >= revision + (answers != before)
            self.stored[key] = (submission_id, number, answers)

    @precondition(lambda self: self.stored)
    @rule(index=some_index)
    def delete(self, index):
        self.do(self.api.delete(f"/api/submissions/{self.stored.pop(self._pick(index))[0]}"))

    @rule(mood=some_mood)
    def change_mood(self, mood):
        self.receiver.mood = mood

    @rule()
    def freeze_or_wake_the_receiver(self):
        """While it is frozen, all else happens with an attempt under way."""
        self.receiver.awake.clear() if self.receiver.awake.is_set() else self.receiver.awake.set()

    @rule(wait=st.sampled_from([MINUTE, HOUR]))
    def let_time_pass(self, wait):
        async def advance():
            self.server.clock.advance(wait)

        self.do(advance())

    @rule(index=some_index)
    def replay_one(self, index):
        if ended := [each for each in self.do(self.api.items("/api/deliveries")) if each["state"] != "pending"]:
            self.do(self.api.post(f"/api/deliveries/{ended[index % len(ended)]['id']}/replay"))

    @rule(kind=some_kind)
    def replay_all(self, kind):
        self.do(self.api.post(f"{self.destinations[kind]}/replay"))

    @rule(kind=some_kind, everything=st.booleans())
    def backfill(self, kind, everything):
        if self.receiver.awake.is_set():
            self._check_that_a_dry_run_agrees_with_the_counts(kind)
        self.do(self.api.post(f"{self.destinations[kind]}/backfill", {"all": everything}))

    @rule(kind=some_kind, path=st.sampled_from(["new", "sender", "trigger"]), mid_attempt=st.booleans())
    def change_receiver(self, kind, path, mid_attempt):
        if mid_attempt:
            self.receiver.awake.clear()
            self.submit({"status": "unsafe", "note": "b"})
        self.receiver.act_on_late_requests()  # a receiver that has been left does not act long afterwards
        reply = self.do(self.api.send("PATCH", self.destinations[kind], {"url": f"{self.listening.url}/{path}"}))
        assert reply.status == 200 or "is paused" in reply.detail
        if mid_attempt:
            self.submit({"status": "unsafe", "note": "b"})
            self.receiver.awake.set()

    @rule(kind=some_kind, when=st.sampled_from(list(CONDITIONS)), backfill=st.booleans())
    def change_condition(self, kind, when, backfill):
        self.do(self.api.patch(self.destinations[kind], {"when": when}))
        if backfill:
            self.backfill(kind, everything=False)

    @rule(kind=some_kind, events=some_events)
    def change_events(self, kind, events):
        self.do(self.api.patch(self.destinations[kind], {"events": events}))

    @rule(only=st.sampled_from([None, ["status"]]))
    def change_only(self, only):
        self.do(self.api.patch(self.destinations["sender"], {"only": only}))

    @rule(index=some_index)
    def discard(self, index):
        deliveries = self.do(self.api.items("/api/deliveries"))
        if undelivered := [each for each in deliveries if each["state"] in ("pending", "failed")]:
            self.do(self.api.post(f"/api/deliveries/{undelivered[index % len(undelivered)]['id']}/discard"))

    @rule(kind=some_kind, action=st.sampled_from(["pause", "resume", "catch-up", "discard-failed"]))
    def control_queue(self, kind, action):
        queue = self.do(self.api.get(self.destinations[kind]))["queue"]
        self.do(self.api.post(f"/api/queues/{queue}/{action}"))

    @rule()
    def let_late_requests_arrive(self):
        self.receiver.act_on_late_requests()

    @rule()
    def restart(self):
        self.receiver.awake.set()
        self.do(self.server.restart())

    @rule()
    def back_up_or_restore(self):
        self.receiver.awake.set()
        self._wait()
        if self.backed_up is None:
            self.do(back_up(self.server.settings.storage, self._backup_file))
            self.backed_up = dict(self.stored), list(self.keys)
            return
        (self.stored, self.keys), self.backed_up = self.backed_up, None
        storage = self._new_storage()
        self.do(restore(storage, self._backup_file))
        self.receiver.newest_seen = _Forgetful()  # what was pending in the backup is sent again
        self.do(self.server.restart(storage=storage))

    @invariant()
    def no_older_revision_comes_after_a_confirmed_one(self):
        self._wait()
        assert self.receiver.went_back == []

    @invariant()
    def no_submission_has_two_attempts_under_way_and_no_destination_too_many(self):
        assert self.receiver.overlapped == []

    @invariant()
    def a_destination_that_is_said_to_be_in_step_has_a_true_copy(self):
        for kind in KINDS:
            if self.receiver.awake.is_set() and (shown := self._if_in_step(kind)):
                self._check_copy(kind, shown)

    def _if_in_step(self, kind):
        self._wait()
        shown = self.do(self.api.get(self.destinations[kind]))
        return None if any(shown[name] for name in ("waiting", "out_of_step", "skipped", "unchecked")) else shown

    def _check_that_a_dry_run_agrees_with_the_counts(self, kind):
        self._wait()
        path, names = self.destinations[kind], ("in_step", "waiting", "out_of_step", "skipped", "unchecked")
        before = self.do(self.api.get(path))
        counted = self.do(self.api.post(f"{path}/backfill", {"dry_run": True}))
        after = self.do(self.api.get(path))
        assert {name: after[name] for name in names} == {name: before[name] for name in names}
        assert before["out_of_step"] <= counted["queued"] <= before["out_of_step"] + before["waiting"]

    def _check_copy(self, kind, shown):
        wanted = {
            key: {name: value for name, value in answers.items() if name in (shown["only"] or answers)}
            for key, (_, _, answers) in self.stored.items()
            if CONDITIONS[shown["when"]](answers)
        }
        copy = self.receiver.copies[kind, shown["url"].removeprefix(self.listening.url)]
        if kind == "trigger":  # its receiver fetches the revision that it is told of
            held = {key: self._fetch(key, revision) for key, revision in copy.revisions().items() if key in self.keys}
            wanted = {key: self.stored[key][2] for key in wanted}
        else:
            held = {key: answers for key, answers in copy.answers().items() if key in self.keys}
        assert (held, shown["in_step"]) == (wanted, len(wanted))

    def _fetch(self, key, revision):
        return (
            key in self.stored
            and self.do(self.api.get(f"/api/submissions/{self.stored[key][0]}", revision=revision))["answers"]
        )

    def teardown(self):
        try:
            self.receiver.awake.set()
            self._wait()
            self.receiver.mood = "healthy"
            for kind in KINDS:
                self.change_events(kind, None)
                self.control_queue(kind, "resume")
                self.backfill(kind, everything=False)
            self.no_older_revision_comes_after_a_confirmed_one()
            self.receiver.act_on_late_requests()
            for kind in KINDS:
                self._check_copy(kind, self._if_in_step(kind))
        finally:
            self.do(self._stack.aclose())
            self._runner.close()


class _Forgetful(dict):
    def __setitem__(self, key, value):
        pass


def test_a_copy_is_true_whenever_it_is_said_to_be_in_step_and_one_backfill_makes_it_so(new_storage, tmp_path):
    # Not shrunk: each try starts a server, so that would outlast the test's time.
    quick = settings(max_examples=25, stateful_step_count=30, phases=[Phase.generate])
    run_state_machine_as_test(lambda: Relaying(new_storage, tmp_path), settings=quick)
