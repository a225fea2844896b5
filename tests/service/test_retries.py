"""Each row of the retry tables, to the attempt."""

from email.utils import format_datetime
from itertools import pairwise

import pytest
from aiohttp import web

from formrelay.base.clock import DAY, HOUR, MINUTE, SECOND, as_datetime, iso, parse_moment
from tests.support.misbehaving import RawReceiver, drop

PASSING = [1, 5, 25] + [30] * 48


async def run_schedule(server, api):
    """Moves the clock to a millisecond before each retry and then onto it. Gives the delivery when none is left."""
    await server.until_idle()
    while (delivery := await api.only_delivery())["next_attempt_at"]:
        await server.advance(parse_moment(delivery["next_attempt_at"], "") - server.clock.now() - 1)
        await server.advance(1)
    await server.advance(7 * DAY)
    return await api.only_delivery()


def waits(delivery):
    attempts = delivery["attempts"]
    return [
        (parse_moment(later["started_at"], "") - parse_moment(earlier["finished_at"], "")) / MINUTE
        for earlier, later in pairwise(attempts)
    ]


def in_turn(*replies):
    """The last one goes on for ever."""
    left = list(replies)
    return lambda request: left.pop(0) if len(left) > 1 else left[0]


@pytest.mark.parametrize(
    ("status", "minutes"),
    [(500, PASSING[:9])]
    + [(status, PASSING) for status in (408, 429, 502, 503, 504)]
    + [(status, []) for status in (301, 400, 401, 404, 410, 501, 505)],
)
async def test_a_sender_follows_the_table_and_then_gives_up(server, api, receiver, status, minutes):
    receiver.reply = status
    await api.add_destination(receiver.url)
    await api.submit(note="x")
    delivery = await run_schedule(server, api)
    assert (delivery["state"], waits(delivery)) == ("failed", minutes)
    assert [attempt["status"] for attempt in delivery["attempts"]] == [status] * len(receiver.requests)
    assert {(request.id, request.body) for request in receiver.requests} == {
        (delivery["id"], receiver.requests[0].body)
    }
    assert [int(request.headers["webhook-timestamp"]) for request in receiver.requests] == [
        request.at // SECOND for request in receiver.requests
    ]


async def test_no_reply_is_tried_52_times(server, api):
    async with RawReceiver(drop) as silent:
        await api.add_destination(silent.url)
        await api.submit(note="x")
        delivery = await run_schedule(server, api)
    assert (delivery["state"], waits(delivery), len(silent.requests)) == ("failed", PASSING, 52)
    assert all(attempt["status"] is None and attempt["error"] for attempt in delivery["attempts"])


@pytest.mark.parametrize("status", [200, 201, 202, 204, 299])
async def test_any_2xx_is_success_for_a_sender(server, api, receiver, status):
    receiver.reply = status
    await api.add_destination(receiver.url)
    await api.submit(note="x")
    delivery = await run_schedule(server, api)
    assert (delivery["state"], len(delivery["attempts"])) == ("delivered", 1)


@pytest.mark.parametrize(
    ("replies", "attempts"),
    [([503] * 20 + [500], 30), ([500] * 9 + [503], 52), ([503, 500, 404], 3), ([503] * 45 + [500], 52)],
)
async def test_mixed_outcomes_end_at_the_first_limit_reached(server, api, receiver, replies, attempts):
    receiver.reply = in_turn(*replies)
    await api.add_destination(receiver.url)
    await api.submit(note="x")
    delivery = await run_schedule(server, api)
    assert (delivery["state"], waits(delivery)) == ("failed", PASSING[: attempts - 1])


async def test_retry_after_lengthens_one_wait_up_to_six_hours(server, api, receiver):
    def asking(status, value):
        return web.Response(status=status, headers={"Retry-After": value})

    in_three_hours = format_datetime(as_datetime(server.clock.now() + 3 * HOUR), usegmt=True)
    receiver.reply = in_turn(
        asking(503, in_three_hours),
        asking(429, "1"),
        asking(429, "9" * 400),
        asking(502, "7200"),
        asking(503, "soon"),
        200,
    )
    await api.add_destination(receiver.url)
    await api.submit(note="x")
    assert waits(await run_schedule(server, api)) == [180, 5, 360, 30, 30]


@pytest.mark.parametrize(
    ("status", "retry", "minutes"),
    [(500, [6] * 12, [0.1] * 12), (503, [0, 90], [0, 1.5]), (404, [6], []), (503, [], [])],
)
async def test_custom_waits_replace_the_waits_and_limits_of_what_is_retried(
    server, api, receiver, status, retry, minutes
):
    receiver.reply = status
    await api.add_destination(receiver.url, retry=retry)
    await api.submit(note="x")
    delivery = await run_schedule(server, api)
    assert (delivery["state"], waits(delivery)) == ("failed", minutes)


@pytest.mark.parametrize("status", [204, 302, 404, 500])
async def test_a_trigger_succeeds_only_on_200_and_is_held_after_six_attempts(server, api, receiver, status):
    receiver.reply = status
    await api.add_destination(receiver.url, kind="trigger")
    await api.submit(note="x")
    delivery = await run_schedule(server, api)
    assert (delivery["state"], waits(delivery)) == ("pending", [1, 5, 20, 60, 240])
    assert (await api.get(f"/api/queues/{delivery['queue']}"))["state"] == "held"


async def test_a_wait_runs_from_the_end_of_the_attempt(server, api, receiver):
    def slow(request):
        server.clock.advance(20 * SECOND)
        return 503

    receiver.reply = slow
    await api.add_destination(receiver.url)
    started = server.clock.now()
    await api.submit(note="x")
    await server.until_idle()
    assert (await api.only_delivery())["next_attempt_at"] == iso(started + 80 * SECOND)


async def test_a_wait_survives_a_restart_and_time_down_uses_no_attempts(server, api, receiver):
    receiver.reply = 503
    await api.add_destination(receiver.url)
    await api.submit(note="x")
    await server.advance(MINUTE)
    await server.restart()
    await server.advance(5 * MINUTE - 1)
    assert len(receiver.requests) == 2
    await server.advance(1)
    assert len(receiver.requests) == 3

    await server.stop()
    server.clock.advance(3 * DAY)
    await server.start()
    assert waits(await run_schedule(server, api)) == [1, 5, 3 * 24 * 60] + [30] * 48


async def test_an_attempt_keeps_the_first_4_kib_of_the_reply(server, api, receiver):
    receiver.reply = lambda request: web.Response(status=400, body=b"x" * 9000)
    await api.add_destination(receiver.url)
    await api.submit(note="x")
    [attempt] = (await run_schedule(server, api))["attempts"]
    assert (attempt["response"], attempt["error"]) == ("x" * 4096, None)
