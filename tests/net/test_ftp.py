import asyncio
from contextlib import ExitStack, closing, suppress

import pytest

from formrelay.destinations.files.drop import Drop
from formrelay.destinations.files.transfer import Content
from formrelay.destinations.types.ftp.client import FtpClient, FtpRequest
from tests.support.ftp import PASSWORD, UPLOAD_ONLY, USERNAME, FtpReceiver
from tests.support.misbehaving import RawReceiver, drop, hang, repeat, say


def file(name, *chunks):
    async def content():
        for chunk in chunks:
            if isinstance(chunk, Exception):
                raise chunk
            yield chunk

    return name, Content(content, 0, "")  # FTP uses no size or digest


def upload(url, *files, remove=False, **changes):
    fields = {
        "username": USERNAME,
        "password": PASSWORD,
        "timeout": 20,
        "rename": True,
    }
    return FtpRequest(url=url, transfer=Drop(dict(files or [file("a.json", b"{}")]), test=remove), **fields | changes)


@pytest.fixture
async def make_client(make_network):
    with ExitStack() as stack:
        yield lambda *allow, **options: stack.enter_context(closing(FtpClient(make_network(*allow, **options).dialer)))


@pytest.fixture
async def client(make_client, authority):
    return make_client("127.0.0.1", ca_file=authority.ca_file)


@pytest.fixture(params=["ftp", "ftps"])
def server(request, tmp_path, authority):
    with FtpReceiver(tmp_path, certificate=authority.server_file() if request.param == "ftps" else None) as server:
        yield server


@pytest.fixture
def plain(tmp_path):
    with FtpReceiver(tmp_path) as server:
        yield server


async def test_files_arrive_whole_and_in_order_by_way_of_a_hidden_name(client, server):
    (server.folder / "für uns").mkdir()
    chunk = bytes(range(256)) * 1000
    files = file("東京 1.jpg", *[chunk] * 20), file("empty"), file("a.json", b"{\r\n}\n")
    outcome = await client.send(upload(server.url + "f%C3%BCr%20uns", *files))
    assert (outcome.status, outcome.error) == (226, None)
    assert server.files() == {"für uns/東京 1.jpg": chunk * 20, "für uns/empty": b"", "für uns/a.json": b"{\r\n}\n"}
    assert [line for line in server.commands if line.startswith(("STOR", "RNTO"))] == [
        line for name, _ in files for line in (f"STOR für uns/.{name}.part", f"RNTO für uns/{name}")
    ]


@pytest.mark.parametrize("replies", [[], ["550 File exists."]])
async def test_a_repeat_overwrites_also_where_renaming_does_not(client, plain, replies):
    (plain.folder / "a.json").write_text("an older and longer copy")
    plain.replies["RNTO"] = list(replies)
    assert (await client.send(upload(plain.url))).status == 226
    assert plain.files() == {"a.json": b"{}"}


async def test_an_account_that_may_only_upload_is_told_to_turn_renaming_off(client, tmp_path):
    with FtpReceiver(tmp_path, permissions=UPLOAD_ONLY) as server:
        refused = await client.send(upload(server.url))
        accepted = await client.send(upload(server.url, rename=False))
        tested = await client.send(upload(server.url, file("a.test"), rename=False, remove=True))
    assert refused.status == 550 and "set rename to false" in refused.error
    assert (accepted.status, server.files()["a.json"]) == (226, b"{}")
    assert tested.status == 226 and "could not be deleted" in tested.response


async def test_a_test_file_is_deleted_again(client, plain):
    assert (await client.send(upload(plain.url, remove=True))).status == 226
    assert "RNTO a.json" in plain.commands and plain.files() == {}


async def test_a_missing_folder_is_made_only_when_asked_for(client, plain):
    assert (await client.send(upload(plain.url + "7/12/"))).status == 550
    for _ in range(2):
        assert (await client.send(upload(plain.url + "7/12/", make_folder=True))).status == 226
    assert plain.files() == {"7/12/a.json": b"{}"}


@pytest.mark.parametrize(
    ("command", "reply", "status"),
    [
        ("USER", "421 Too many users.", 421),
        ("PASS", "530-No.\r\n230 is not the end\r\n530 Wrong password.", 530),
        ("EPSV", "425 No port is free.", 425),
        ("STOR", "452 The disk is full.", 452),
        ("STOR", "553 Bad name.", 553),
        ("RNTO", "450 Busy.", 450),
        ("STOR", "200 Out of turn.", None),
    ],
)
async def test_a_refusal_gives_its_code_and_text(client, plain, command, reply, status):
    plain.replies[command] = [reply]
    outcome = await client.send(upload(plain.url, file("secret.json")))
    assert (outcome.status, outcome.response) == (status, reply)
    assert "secret" not in outcome.error and "secret.json" not in plain.files()


async def test_a_disk_that_fills_during_the_upload_gives_the_servers_code(client, plain):
    plain.fill_disk()
    outcome = await client.send(upload(plain.url, file("a.json", *[bytes(100_000)] * 200)))
    assert outcome.status == 426 and "transfer aborted" in outcome.response


async def test_a_server_that_breaks_off_without_a_word_is_not_waited_for(client, tmp_path, authority, monkeypatch):
    monkeypatch.setattr("formrelay.destinations.types.ftp.connection._EXPLANATION_SECONDS", 0.1)
    with FtpReceiver(tmp_path, certificate=authority.server_file()) as server:
        server.fill_disk()  # under TLS, pyftpdlib then sends no reply
        outcome = await client.send(upload(server.url, file("a.json", *[bytes(100_000)] * 200)))
    assert outcome.status is None and "ended the upload" in outcome.error


async def test_a_file_that_cannot_be_read_to_its_end_never_gets_its_name(client, server):
    outcome = await client.send(upload(server.url, file("a.json", b"{", FileNotFoundError("/secret"))))
    assert outcome.status is None and "could not be read" in outcome.error and "secret" not in outcome.error
    assert "a.json" not in server.files()


@pytest.mark.parametrize(
    ("folder", "name", "changes"),
    [
        ("a%0D%0ADELE%20b", "a", {}),
        ("%FF", "a", {}),
        ("", "a\nDELE b", {}),
        ("", "../a", {}),
        ("", "..\\a", {}),
        ("", "a", {"username": "a\r\nDELE b"}),
        ("", "a", {"password": "a\rDELE b"}),
    ],
)
async def test_nothing_can_add_a_command_or_leave_the_folder(client, plain, folder, name, changes):
    outcome = await client.send(upload(plain.url + folder, file(name), **changes))
    assert (outcome.status, plain.connections) == (553, 0)


async def test_a_run_shares_one_connection_until_it_is_closed(client, server):
    for number in range(3):
        assert (await client.send(upload(server.url, file(str(number))))).status == 226
    assert (server.connections, len(server.files())) == (1, 3)
    client.close()
    assert await asyncio.to_thread(server.disconnected.acquire, timeout=20)


async def test_no_connection_is_shared_with_another_client_or_password(make_client, plain):
    clients = [make_client("127.0.0.1") for _ in range(4)]
    outcomes = [await client.send(upload(plain.url)) for client in clients]
    outcomes.append(await clients[0].send(upload(plain.url, password="wrong")))
    assert [outcome.status for outcome in outcomes] == [226] * 4 + [530]
    assert plain.connections == 5


@pytest.mark.parametrize("stale", ["drop", "hang", "421 Idle for too long."])
async def test_a_stale_connection_costs_no_attempt(client, server, stale, monkeypatch):
    monkeypatch.setattr("formrelay.destinations.types.ftp.client._PROBE_SECONDS", 0.1)
    await client.send(upload(server.url))
    server.replies["TYPE"] = [stale]
    assert (await client.send(upload(server.url))).status == 226
    assert server.connections == 2


async def test_a_connection_that_the_server_closed_while_idle_costs_no_attempt(client, tmp_path):
    with FtpReceiver(tmp_path, timeout=0.5) as server:
        await client.send(upload(server.url))
        assert await asyncio.to_thread(server.disconnected.acquire, timeout=20)
        assert (await client.send(upload(server.url))).status == 226


async def test_data_goes_to_the_server_itself_whatever_address_it_names(make_client, tmp_path):
    answers = [["127.0.0.1"], ["127.0.0.2"]]

    async def resolve(name):
        return answers.pop(0)

    async with RawReceiver(host="127.0.0.2") as other:
        options = {"masquerade_address": "127.0.0.2", "passive_ports": [other.port]}
        with FtpReceiver(tmp_path, replies={"EPSV": ["502 Unknown."]}, **options) as server:
            client = make_client(f"127.0.0.1:{server.port}", resolve=resolve)
            outcome = await client.send(upload(f"ftp://files.example:{server.port}"))
    assert (outcome.status, server.files(), other.connections) == (226, {"a.json": b"{}"}, 0)
    assert "PASV" in server.commands


async def test_the_address_rule_holds_for_ftp(make_client, plain):
    outcome = await make_client().send(upload(plain.url))
    assert (outcome.forbidden, plain.connections) == (True, 0)
    assert outcome.error.endswith(f"--allow 127.0.0.1:{plain.port}")


async def test_no_password_is_sent_to_a_server_with_a_wrong_certificate(client, tmp_path, authority):
    with FtpReceiver(tmp_path, certificate=authority.server_file("other.example")) as server:
        outcome = await client.send(upload(server.url))
    assert "certificate was refused" in outcome.error
    assert server.commands == ["AUTH TLS"]


@pytest.mark.parametrize(("reply", "status"), [("502 Unknown.", 502), ("234 Go on.\r\n230 Slipped in.", None)])
async def test_ftps_never_goes_on_in_the_clear(client, plain, reply, status):
    plain.replies["AUTH"] = [reply]
    outcome = await client.send(upload(plain.url.replace("ftp:", "ftps:")))
    assert (outcome.status, plain.commands) == (status, ["AUTH TLS"])
    assert "refused TLS" in outcome.error or "not FTP" in outcome.error


@pytest.mark.parametrize(
    ("behaviour", "timeout", "words"),
    [
        (hang, 0.2, "Timed out"),
        (drop, 600, "closed the connection"),
        (say(b"SSH-2.0\r\n", then=hang), 600, "not FTP"),
        (repeat(b"2" * 9999), 600, "not FTP"),
        (repeat(b"220-Welcome\r\n" * 999), 600, "not FTP"),
    ],
)
async def test_a_server_that_misbehaves_is_told_in_plain_words(client, behaviour, timeout, words):
    ended = asyncio.Event()

    async def serve(reader, writer):
        with suppress(OSError):
            await behaviour(reader, writer)
        writer.close()
        ended.set()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        outcome = await client.send(upload(f"ftp://127.0.0.1:{server.sockets[0].getsockname()[1]}", timeout=timeout))
        await ended.wait()
    assert outcome.status is None and words in outcome.error
