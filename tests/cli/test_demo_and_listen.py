import asyncio
import json
import socket
from contextlib import asynccontextmanager

import aiohttp
import pytest

from formrelay.base.clock import Clock
from formrelay.demo import scenario
from formrelay.demo.environment import DemoFailed, start_environment
from formrelay.destinations import signing
from formrelay.destinations.settings import Secrets
from tests.cli.commands import OwnerAtTerminal, failure
from tests.support.process import COMMAND, environment, formrelay


@asynccontextmanager
async def staying_up(*arguments, **variables):
    """The command runs for as long as the block lasts, and must then stop cleanly."""
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(*COMMAND, *arguments, env=environment(**variables), **pipes)
    try:
        yield process
    finally:
        process.terminate()
        _, errors = await process.communicate()
    assert (process.returncode, b"Traceback" in errors) == (0, False)


async def test_the_demo_tells_its_story_and_leaves_nothing_behind(tmp_path):
    finished = await formrelay("demo", "--exit", cwd=tmp_path, TMPDIR=str(tmp_path))
    assert (finished.status, finished.err) == (0, "")
    told = ["#1 created", "#2 is stored but not sent", "#4 created: 503", "3 deliveries wait", "retry", "#1 modified"]
    places = [finished.out.index(words) for words in told]
    assert places == sorted(places)
    assert list(tmp_path.iterdir()) == []


async def test_the_demo_fails_if_what_arrives_is_wrong(monkeypatch):
    monkeypatch.setattr(signing, "_sign", lambda *signed: "v1,wrong")
    monkeypatch.setattr(scenario, "_RETRY_SECONDS", 0)
    async with start_environment(0, lambda kind, text: None) as environment:
        with pytest.raises(DemoFailed, match="signature"):
            await scenario.run(environment)


async def test_the_demo_stays_up_with_trouble_that_a_visitor_can_mend():
    async with staying_up("demo", "--json") as demo, aiohttp.ClientSession() as session:
        summary = json.loads(await demo.stdout.readline())
        assert (await session.get(summary["signin_url"])).status == 200
        cli = OwnerAtTerminal(summary["url"], summary["token"])
        queues = await cli.items("queue", "list")
        assert [(queue["state"], queue["failed"]) for queue in queues] == [("idle", 0), ("idle", 1), ("held", 0)]
        submissions = await cli.items("submission", "list", "playground-checks")
        assert len(submissions) > 36
        assert (await (await session.get(submissions[-1]["answers"]["photo"][0]["url"])).read())[1:4] == b"PNG"
        assert "status 200" in await cli.text("destination", "test", 3)


async def test_listen_prints_what_arrives_and_refuses_what_the_secret_did_not_sign():
    secret, stranger = signing.new_secret(), signing.new_secret()
    listening = staying_up("listen", "--port=0", f"--secret={secret}", "--status=202", "--json")
    async with listening as listener, aiohttp.ClientSession() as session:
        url = (await listener.stderr.readline()).decode().split()[-1]
        for key, method, target, body, signed, status in [
            (secret, "POST", "/hook", "<a>é</a>", "<a>é</a>", 202),
            (secret, "GET", "/hook?by=a%20b", "", "by=a%20b", 202),
            (stranger, "POST", "/hook", "{}", "{}", 401),
        ]:
            headers = signing.signature_headers(Secrets(key), "msg_1", signed.encode(), Clock().now())
            assert (await session.request(method, url + target, data=body, headers=headers)).status == status
            printed = json.loads(await listener.stdout.readline())
            assert (printed["target"], printed["body"], printed["verified"]) == (target, body, key == secret)


async def test_listen_shows_a_payload_indented_and_as_text():
    async with staying_up("listen", "--port=0") as listener, aiohttp.ClientSession() as session:
        url = (await listener.stderr.readline()).decode().split()[-1]
        await session.post(url, data='{"a":1.50,"b":"[red]\x9b"}')
        printed = (await listener.stdout.readuntil(b"\n\n")).decode()
    assert printed.endswith('POST /: answered 200\n{\n  "a": 1.50,\n  "b": "[red]\\u009b"\n}\n\n')


async def test_listen_refuses_a_port_in_use_and_half_a_secret():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in failure(await formrelay("listen", "--port", taken.getsockname()[1]))
    assert "whsec_" in failure(await formrelay("listen", "--port=0", "--secret=whsec_"))
