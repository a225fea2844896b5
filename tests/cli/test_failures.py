import asyncio
import os
import signal
import socket

import pytest
from aiohttp import web

from formrelay.base.errors import SetupError
from formrelay.base.limits import Limits
from formrelay.cli.client import Client
from formrelay.cli.commands import form
from tests.cli.commands import failure, run
from tests.support.process import COMMAND, environment, formrelay


def test_with_no_token_it_says_how_to_get_one():
    assert "formrelay owner add" in failure(run("form", "list"))


def test_with_no_server_it_says_how_to_start_one():
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        assert "formrelay serve" in failure(run("form", "list", FORMRELAY_URL=url, FORMRELAY_TOKEN="frt_1"))


@pytest.mark.parametrize("url", ["localhost:8000", "http://", "http://[::1", "http://localhost:99999"])
def test_what_is_no_address_is_refused(url):
    assert "FORMRELAY_URL is not a server's" in failure(run("form", "list", FORMRELAY_URL=url, FORMRELAY_TOKEN="frt_1"))


def test_a_token_is_never_sent_in_the_clear_to_another_machine(monkeypatch):
    monkeypatch.setenv("FORMRELAY_TOKEN", "frt_1")
    # Making a client dials nothing.
    with pytest.raises(SetupError, match="plain HTTP"):
        Client("http://relay.example")


async def test_a_wrong_token_is_named_but_not_shown(cli):
    for token in ("frt_wrong", "frt_wrong\u200b"):
        message = await cli.failure("form", "list", FORMRELAY_TOKEN=token)
        assert "FORMRELAY_TOKEN" in message
        assert "frt_wrong" not in message


async def test_another_kind_of_server_is_told_from_formrelay(cli, receiver):
    for receiver.reply in (200, 404):
        assert "not as formrelay does" in await cli.failure("form", "list", FORMRELAY_URL=receiver.url)
    receiver.reply = lambda request: web.json_response({"ok": True})
    assert "not as formrelay does" in await cli.failure("form", "list", FORMRELAY_URL=receiver.url)


async def test_no_proxy_is_used_for_loopback(cli, receiver):
    proxies = dict.fromkeys(("http_proxy", "all_proxy"), receiver.url) | {"no_proxy": None, "NO_PROXY": None}
    assert "visits" in await cli.text("form", "list", **proxies)
    assert receiver.requests == []


async def test_a_file_that_is_missing_or_too_large_is_named(cli, server, tmp_path):
    assert "gone.xlsx: No such file" in await cli.failure("form", "add", tmp_path / "gone.xlsx")
    await server.restart(limits=Limits(request_bytes=1000))
    (tmp_path / "large.xlsx").write_bytes(bytes(20_000_000))
    assert "--max-request-bytes" in await cli.failure("form", "add", tmp_path / "large.xlsx")


async def test_an_argument_that_is_not_text_is_refused(cli):
    assert "UTF-8" in await cli.failure("token", "add", "--name=\udcff")


def test_a_mistyped_command_gets_the_nearest_one():
    finished = run("destinations", "list")
    assert finished.status == 2
    assert 'Did you mean "destination"?' in finished.err


def test_a_fault_in_formrelay_gives_one_line_that_quotes_nothing(monkeypatch):
    monkeypatch.setattr(form, "items", lambda path: {}["an answer"])
    message = failure(run("form", "list", FORMRELAY_TRACEBACK=None))
    assert "KeyError" in message
    assert "an answer" not in message


async def start(*arguments, stdout, **variables):
    return await asyncio.create_subprocess_exec(
        *COMMAND, *arguments, env=environment(**variables), stdout=stdout, stderr=asyncio.subprocess.PIPE
    )


async def test_a_closed_pipe_ends_it_quietly(cli):
    reading, writing = os.pipe()
    os.close(reading)
    process = await start("form", "list", stdout=writing, **cli.variables)
    os.close(writing)
    assert ((await process.communicate())[1], process.returncode) == (b"", 1)


async def test_ctrl_c_ends_it_with_one_word(receiver):
    ended = asyncio.Event()

    async def hang(request):
        await ended.wait()
        return 200

    receiver.reply = hang
    process = await start("form", "list", stdout=None, FORMRELAY_URL=receiver.url, FORMRELAY_TOKEN="frt_1")
    await receiver.wait_for(1)
    process.send_signal(signal.SIGINT)
    assert ((await process.communicate())[1], process.returncode) == (b"Interrupted.\n", 130)
    ended.set()


async def test_a_terminal_that_lacks_a_character_still_gets_the_rest(cli, api):
    await api.publish(name="زيارات")
    finished = await formrelay("form", "list", "--json", PYTHONIOENCODING="latin-1", **cli.variables)
    assert "زيارات" in finished.out
    assert "visits" in (await formrelay("form", "list", PYTHONIOENCODING="latin-1", **cli.variables)).out
