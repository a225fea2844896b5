import base64
import json
import logging
import stat
from dataclasses import replace

import pytest

from formrelay.base.clock import HOUR
from formrelay.base.errors import SetupError
from tests.safety.wire import SUBMISSIONS
from tests.support.ports import free_port

DESTINATIONS = "/api/forms/visits/destinations"
PASSWORD, IN_URL, BEARER, HEADER = TYPED = ("pw-7c1e9a", "url-pw-44d0b2", "bearer-91f3c8", "header-5ab6e0")
ANSWER, PATH = "answer-e82f17", "path-30c9d5"


@pytest.fixture
async def secrets(server, api, receiver, caplog):
    """Of an installation whose deliveries have failed in each way, so that there are attempts, alerts and a log."""
    caplog.set_level(logging.DEBUG)
    receiver.reply = lambda request: 500 if request.method == "GET" else 404
    added = [
        await api.add_destination(f"{receiver.url}/{PATH}", auth={"username": "u", "password": PASSWORD}),
        await api.add_destination(f"{receiver.url}/?k={PATH}", kind="trigger", auth={"bearer": BEARER}),
        await api.add_destination(f"http://127.0.0.1:{free_port()}/{PATH}", headers={"X-Key": HEADER}),
        await api.add_destination(f"ftp://u:{IN_URL}@127.0.0.1:{free_port()}/{PATH}/"),
    ]
    rotated = await api.post(f"/api/destinations/{added[0]['id']}/rotate-secret")
    phone = await api.new_token("submit")
    await phone.submit(note=ANSWER, photo={"name": "a.txt", "base64": "QQ=="})
    await phone.send("POST", SUBMISSIONS, {"answers": {"status": ANSWER}})
    await api.send("GET", f"/odk/{phone.token}/formList")
    for _ in range(6):
        await server.advance(5 * HOUR)
    signing = [each["secret"].removeprefix("whsec_") for each in (*added, rotated)]
    return [*TYPED, *signing, api.token, phone.token, base64.b64encode(f"u:{PASSWORD}".encode()).decode()]


def found(secrets, text):
    return [secret for secret in secrets if secret in text]


async def test_no_secret_is_in_the_data_folder(secrets, storage):
    stored = b"".join(path.read_bytes() for path in storage.data_dir.rglob("*") if path.is_file())
    assert ANSWER.encode() in stored
    assert found(secrets, stored.decode("latin-1")) == []
    key = (storage.data_dir / "key").read_text().strip()
    assert stored.count(key.encode()) == 1
    assert bytes.fromhex(key) not in stored


async def test_no_secret_answer_or_path_is_in_the_log(secrets, caplog):
    log = "\n".join(record.getMessage() for record in caplog.get_records("setup"))
    assert "127.0.0.1" in log
    assert found([*secrets, ANSWER, PATH], log) == []


async def test_no_secret_is_in_a_later_reply_and_no_answer_in_an_alert(secrets, api):
    alerts = await api.items("/api/alerts")
    assert {alert["kind"] for alert in alerts} == {"failed", "held", "stalled"}
    assert found([*secrets, ANSWER], json.dumps(alerts)) == []
    replies = []
    for noun in ("destinations", "queues", "deliveries", "tokens"):
        for item in await api.items(f"/api/{noun}"):
            replies += [item, await api.get(f"/api/{noun}/{item['id']}")]
            if noun == "destinations":
                replies.append(await api.patch(f"/api/destinations/{item['id']}", {"timeout": 5}))
                replies.append(await api.post(f"/api/destinations/{item['id']}/test"))
    assert found(secrets, json.dumps(replies)) == []


@pytest.mark.parametrize(
    "fields",
    [
        {"url": f"http://u:{IN_URL}@[::1/"},
        {"url": f"http://u:{IN_URL}@127.0.0.1:port/"},
        {"url": f"gopher://u:{IN_URL}@127.0.0.1/"},
        {"url": f"u:{IN_URL}@127.0.0.1/"},
        {"url": f"http://u:{IN_URL}@localhost:1/{{Nothing}}"},
        {"url": f"http://u:{IN_URL}@127.0.0.1/", "kind": "neither"},
        {"auth": {"bearer": BEARER + "\r\nX: y"}},
        {"auth": {"password": PASSWORD}},
        {"auth": f"u:{PASSWORD}"},
        {"headers": {"X-Key": HEADER + "\n\0é"}},
        {"headers": {"Bad Name": HEADER}},
        {"headers": [f"X-Key: {HEADER}"]},
    ],
)
async def test_a_refusal_does_not_repeat_a_secret(api, fields):
    reply = await api.send("POST", DESTINATIONS, {"url": "http://127.0.0.1:1/"} | fields)
    assert (reply.status, found(TYPED, reply.detail)) == (422, [])


@pytest.mark.usefixtures("secrets")
async def test_the_data_folder_is_its_users_alone_even_if_it_was_opened_up(server, storage):
    storage.data_dir.chmod(0o755)
    await server.restart()
    paths = [storage.data_dir, *storage.data_dir.rglob("*")]
    assert len(paths) > 5
    assert [path.name for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


async def test_the_database_is_not_served_without_its_own_key(server, api, receiver, storage, tmp_path):
    destination = await api.add_destination(receiver.url, auth={"bearer": BEARER})
    await server.stop()
    key = storage.data_dir / "key"
    elsewhere = key.rename(tmp_path / "kept-apart")
    with pytest.raises(SetupError, match=r"is missing.*--key-file"):
        await server.start()
    for content, message in [("0" * 64, "is not the one"), ("a password", "is not a formrelay key")]:
        key.write_text(content)
        with pytest.raises(SetupError, match=message):
            await server.start()
    await server.start(storage=replace(storage, key_file=elsewhere))
    await api.post(f"/api/destinations/{destination['id']}/test")
    assert receiver.requests[0].headers["Authorization"] == f"Bearer {BEARER}"
