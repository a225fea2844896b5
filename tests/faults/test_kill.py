"""The real server process, killed at random under load."""

import asyncio
import random
from collections import defaultdict
from itertools import count, groupby

import aiohttp

from tests.support.api import Api
from tests.support.process import ServerProcess, new_owner_token
from tests.support.receiver import Receiver

KILLS = 20
FORMS = ("north", "east", "south", "west")
SENDERS_PER_FORM = 3


async def test_every_acknowledged_submission_arrives_in_order_with_at_most_one_repeat_per_queue_and_kill(storage):
    token = await new_owner_token(storage)
    chance, keys = random.Random(3), count()
    acknowledged = defaultdict(dict)  # by form: RespondentID by key
    progress, unanswered = asyncio.Event(), []

    async def keep_submitting(form):
        """Like a phone, it sends again under the same key what got no answer."""
        while True:
            key = next((key for other, key in unanswered if other == form), None)
            if key:
                unanswered.remove((form, key))
            key = key or str(next(keys))
            try:
                acknowledged[form][key] = (await api.submit(key, form, note=key * 50))["respondent_id"]
            except aiohttp.ClientError:
                return unanswered.append((form, key))
            progress.set()

    def total():
        return sum(map(len, acknowledged.values()))

    async with Receiver() as receiver, ServerProcess(storage) as server, aiohttp.ClientSession() as session:
        api = Api(session, server, token)
        for form in FORMS:
            await api.publish(key=form)
            await api.add_destination(f"{receiver.url}/{form}", form)

        lives = []  # how many requests had come when each new process began
        for _ in range(KILLS):
            load = asyncio.gather(*map(keep_submitting, FORMS * SENDERS_PER_FORM))
            enough = total() + chance.randint(10, 150)
            while total() < enough:
                progress.clear()
                await progress.wait()
            await server.kill()
            await load
            lives.append(len(receiver.requests))
            await server.start()
        for form, key in unanswered:
            acknowledged[form][key] = (await api.submit(key, form, note=key * 50))["respondent_id"]
        for form in FORMS:
            acknowledged[form]["last"] = (await api.submit("last", form))["respondent_id"]
        await receiver.until(lambda: sum(b'"last"' in request.body for request in receiver.requests) == len(FORMS))

    assert lives[-1] > KILLS, "the kills must have come while deliveries were flowing"
    for form in FORMS:
        requests = [request for request in receiver.requests if request.path == f"/{form}"]
        runs = [list(run) for _, run in groupby(requests, lambda request: request.summary[1])]
        assert [run[0].summary[1] for run in runs] == sorted(acknowledged[form], key=acknowledged[form].get)
        assert all(len({(request.id, request.body) for request in run}) == 1 for run in runs)
        assert len(requests) - len(runs) <= KILLS
