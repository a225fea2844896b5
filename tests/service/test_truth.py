"""Whatever happens, a receiver's copy ends up true, and never goes back in time."""

import asyncio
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
from tests.support.receiver import Receiver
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
some_mood = st.sampled_from(["refuses", "healthy", "loses its reply", "down", "broken"])


class NaiveReceiver:
    """Applies whatever it is sent, with no check of revisions: the order has to be right as it comes."""

    def __init__(self):
        self.copies = {kind: {} for kind in KINDS}
        self.newest_seen = {}
        self.went_back = []
        self.under_way = dict.fromkeys(KINDS, 0)
        self.overlapped = []
        self.mood = "healthy"
        self.awake = asyncio.Event()
        self.awake.set()

    async def reply(self, request):
        kind = "trigger" if request.method == "GET" else "sender"
        if self.under_way[kind]:
            self.overlapped.append((kind, *request.summary))
        self.under_way[kind] += 1
        await self.awake.wait()
        self.under_way[kind] -= 1
        event, key, revision = request.summary
        if revision < self.newest_seen.get((kind, key), 0):
            self.went_back.append((kind, key, revision))
        self.newest_seen[kind, key] = revision
        if self.mood in ("healthy", "loses its reply"):
            self.copies[kind].pop(key, None)
            if event != "deleted":
                self.copies[kind][key] = (revision, request.json["Answers"] if kind == "sender" else None)
        return {"healthy": 200, "loses its reply": 504, "down": 503, "broken": 500, "refuses": 400}[self.mood]


class Relaying(RuleBasedStateMachine):
    """Hypothesis leaves out many rules in each run, so each rule brings its own trouble."""

    def __init__(self, storage):
        super().__init__()
        self._runner = asyncio.Runner()
        self._stack = AsyncExitStack()
        self.do = self._runner.run
        self.stored = {}  # key: (id, revision, answers)
        self.count = 0
        self.when = dict.fromkeys(KINDS, "status.unsafe")
        self.do(self._start(storage))

    async def _start(self, storage):
        self.receiver = NaiveReceiver()
        self.listening = await self._stack.enter_async_context(Receiver())
        self.listening.reply = self.receiver.reply
        self.server = await self._stack.enter_async_context(Server(storage))
        self.api = await self.server.new_owner("owner@example.org")
        await self.api.publish()
        self.destinations = {}
        for kind in KINDS:
            fields = {"kind": kind, "data": "simple", "when": self.when[kind], "retry": [60]}
            added = await self.api.add_destination(f"{self.listening.url}/{kind}", **fields)
            self.destinations[kind] = f"/api/destinations/{added['id']}"

    def _settle(self):
        if self.receiver.awake.is_set():
            self.do(self.server.until_idle())

    def _pick(self, index):
        return sorted(self.stored)[index % len(self.stored)]

    @initialize(mood=some_mood)
    def begin_with_submissions_on_each_side_of_the_condition(self, mood):
        self.change_mood(mood)
        for status in ("unsafe", "unsafe", "safe"):
            self.submit({"status": status, "note": "a"})

    @rule(answers=some_answers)
    def submit(self, answers):
        self.count += 1
        self.stored[str(self.count)] = (self.do(self.api.submit(str(self.count), **answers))["id"], 1, answers)

    @precondition(lambda self: self.stored)
    @rule(index=some_index, edits=st.lists(some_answers, min_size=1, max_size=3), mood=some_mood)
    def edit(self, index, edits, mood):
        self.change_mood(mood)
        key = self._pick(index)
        for answers in edits:
            guid, revision, before = self.stored[key]
            self.stored[key] = (guid, revision + (answers != before), answers)
            assert self.do(self.api.edit({"id": guid}, **answers))["revision"] == self.stored[key][1]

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
        self.do(self.api.post(f"{self.destinations[kind]}/backfill", {"all": everything}))

    @rule(kind=some_kind, path=st.sampled_from(["new", "sender", "trigger"]), mid_attempt=st.booleans())
    def change_url(self, kind, path, mid_attempt):
        if mid_attempt:
            self.receiver.awake.clear()
            self.submit({"status": "unsafe", "note": "b"})
        self.do(self.api.patch(self.destinations[kind], {"url": f"{self.listening.url}/{path}"}))
        if mid_attempt:
            self.submit({"status": "unsafe", "note": "b"})
            self.receiver.awake.set()

    @rule(kind=some_kind, when=st.sampled_from(list(CONDITIONS)), backfill=st.booleans())
    def change_condition(self, kind, when, backfill):
        self.when[kind] = when
        self.do(self.api.patch(self.destinations[kind], {"when": when}))
        if backfill:
            self.backfill(kind, everything=False)

    @rule(kind=some_kind, action=st.sampled_from(["pause", "resume"]))
    def steer(self, kind, action):
        queue = self.do(self.api.get(self.destinations[kind]))["queue"]
        self.do(self.api.post(f"/api/queues/{queue}/{action}"))

    @rule()
    def restart(self):
        self.receiver.awake.set()
        self.do(self.server.restart())

    @invariant()
    def no_older_revision_comes_after_a_newer_one(self):
        self._settle()
        assert self.receiver.went_back == []

    @invariant()
    def no_destination_has_two_attempts_under_way(self):
        assert self.receiver.overlapped == []

    def teardown(self):
        try:
            self.receiver.awake.set()
            self._settle()
            self.receiver.mood = "healthy"
            for kind in KINDS:
                self.steer(kind, "resume")
                self.replay_all(kind)
                self.backfill(kind, everything=False)
            self.no_older_revision_comes_after_a_newer_one()
            for kind in KINDS:
                assert self.receiver.copies[kind] == {
                    key: (revision, answers if kind == "sender" else None)
                    for key, (_, revision, answers) in self.stored.items()
                    if CONDITIONS[self.when[kind]](answers)
                }
        finally:
            self.do(self._stack.aclose())
            self._runner.close()


def test_once_the_receiver_is_healthy_and_the_owner_has_acted_its_copy_is_true(new_storage):
    # Not shrunk: each try starts a server, so that would outlast the test's time.
    quick = settings(max_examples=25, stateful_step_count=30, phases=[Phase.generate])
    run_state_machine_as_test(lambda: Relaying(new_storage()), settings=quick)
