"""Limits that count over time: a token's submissions and bytes, and wrong passwords."""

import json
from dataclasses import replace

import pytest

from formrelay.app.accounts.sessions import PasswordLimit
from formrelay.base.clock import HOUR, MINUTE
from formrelay.base.errors import TooOften
from tests.support.api import multipart
from tests.support.clock import ManualClock

SUBMIT = "/api/forms/visits/submissions"


async def upload(api, size):
    parts = multipart(("file", "a.bin", bytes(size)), submission=json.dumps({"answers": {"photo": "a.bin"}}))
    return await api.send("POST", SUBMIT, data=parts)


async def test_a_submit_token_has_a_limit_of_bytes_in_24_hours(server, api):
    await server.restart(limits=replace(server.settings.limits, daily_token_bytes=500_000))
    phone, other = await api.new_token("submit"), await api.new_token("submit")
    assert (await upload(phone, 200_000)).status == 201
    await server.advance(12 * HOUR)
    assert (await upload(phone, 200_000)).status == 201
    refused = await upload(phone, 200_000)
    assert (refused.status, "--max-daily-token-bytes" in refused.detail) == (429, True)
    by_odk = multipart(("xml_submission_file", "a.xml", b"<a/>"), ("a.bin", "a.bin", bytes(200_000)))
    assert (await server.api().send("POST", f"/odk/{phone.token}/submission", data=by_odk)).status == 429
    assert [(await upload(each, 400_000)).status for each in (other, api, api)] == [201] * 3
    await server.advance(12 * HOUR)
    assert [(await upload(phone, 200_000)).status for _ in range(2)] == [201, 429]


async def test_setting_the_clock_back_does_not_block_a_token(server, api):
    await server.restart(limits=replace(server.settings.limits, submissions_per_minute=2))
    phone = await api.new_token("submit")
    assert [(await upload(phone, 1)).status for _ in range(3)] == [201, 201, 429]
    await server.advance(-HOUR)
    assert (await upload(phone, 1)).status == 429
    await server.advance(MINUTE)
    assert [(await upload(phone, 1)).status for _ in range(3)] == [201, 201, 429]


def test_setting_the_clock_back_does_not_lengthen_the_wait_after_wrong_passwords():
    clock, sources = ManualClock(), [("browser", "a")]
    limit = PasswordLimit(clock)
    for _ in range(5):
        limit.admit(sources)
    clock.advance(-HOUR)
    with pytest.raises(TooOften, match="in a minute"):
        limit.admit(sources)
    clock.advance(MINUTE)
    limit.admit(sources)
