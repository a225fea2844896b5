"""The real server process, killed while several requests of one queue are under way."""

import asyncio
import random
from itertools import groupby, pairwise

import aiohttp

from tests.support.api import Api
from tests.support.process import ServerProcess, new_owner_token
from tests.support.receiver import Receiver

KILLS = 6
PARALLEL = 5
KEYS = [str(number) for number in range(70)]
REVISIONS = [1, 2, 3]


async def test_no_submissions_deliveries_overlap_or_swap_and_a_kill_repeats_at_most_parallel_requests(storage):
    token, chance = await new_owner_token(storage), random.Random(5)
    unanswered, overlaps, most_at_once = [], [], 0  # each unanswered request is its submission's key, and its reply

    def hold(request):
        nonlocal most_at_once
        if request.path == "/hook":
            key = request.summary[1]
            overlaps.extend(other for other, _ in unanswered if other == key)
            unanswered.append((key, asyncio.get_running_loop().create_future()))
            most_at_once = max(most_at_once, len(unanswered))
            return unanswered[-1][1]
        return 200

    def answer(count):
        for _ in range(count):
            unanswered.pop(chance.randrange(len(unanswered)))[1].set_result(200)

    async def under_way(count):
        await receiver.until(lambda: len(unanswered) >= count)

    def sent():
        return [request for request in receiver.requests if request.path == "/hook"]

    async with Receiver() as receiver, ServerProcess(storage) as server, aiohttp.ClientSession() as session:
        api, receiver.reply = Api(session, server, token), hold
        await api.publish()
        await api.add_destination(f"{receiver.url}/hook", parallel=PARALLEL)
        for key in KEYS:  # a submission's deliveries are neighbours in the queue, which tempts them to overlap
            submission = await api.submit(key, note="1")
            for revision in REVISIONS[1:]:
                await api.edit(submission, note=str(revision))

        lives = []  # how many requests had come when each process was dead
        for _ in range(KILLS):
            for _ in range(chance.randint(2, 6)):
                await under_way(PARALLEL)
                answer(chance.randint(1, PARALLEL))
            # Some kills come as replies are being recorded, and the others with the next requests already sent.
            await under_way(chance.randint(0, PARALLEL))
            await server.kill()
            await api.send("GET", f"{receiver.url}/after-all-that-it-sent")
            answer(len(unanswered))
            lives.append(len(sent()))
            await server.start()
        while unanswered or len({request.id for request in sent()}) < len(KEYS) * len(REVISIONS):
            await under_way(1)
            answer(1)
        while (await api.get("/api/destinations/1"))["in_step"] < len(KEYS):
            answer(len(unanswered))

    assert (overlaps, most_at_once) == ([], PARALLEL)
    for key in KEYS:
        own = [request for request in sent() if request.summary[1] == key]
        runs = [list(run) for _, run in groupby(own, lambda request: request.summary[2])]
        assert [run[0].summary[2] for run in runs] == REVISIONS
        assert all(len({(request.id, request.body) for request in run}) == 1 for run in runs)
    ids = [request.id for request in sent()]
    repeats = [len(ids[:end]) - len(set(ids[:end])) for end in (*lives, len(ids))]
    assert repeats[0] == 0 < repeats[-1]
    assert max(after - before for before, after in pairwise(repeats)) <= PARALLEL
