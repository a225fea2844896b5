"""FTP from a submission to the file on the server."""

import base64
import json

import pytest
from lxml import etree

from formrelay.base.clock import MINUTE
from tests.support.api import VISITS
from tests.support.ftp import PASSWORD, UPLOAD_ONLY, USERNAME, FtpReceiver

AUTH = {"username": USERNAME, "password": PASSWORD}


@pytest.fixture
def ftp(tmp_path):
    with FtpReceiver(tmp_path / "ftp") as running:
        yield running


def inline(name, content):
    return {"name": name, "base64": base64.b64encode(content).decode()}


def commands(ftp, *verbs):
    return [line for line in ftp.commands if line.split()[0] in verbs]


async def test_each_event_is_a_file_named_for_its_revision(server, api, ftp):
    await api.add_destination(ftp.url, auth=AUTH)
    stored = await api.submit(note="first")
    await api.edit(stored, note="second")
    await server.until_idle()
    await api.delete(f"/api/submissions/{stored['id']}")
    await server.until_idle()
    assert {name: json.loads(body)["Event"] for name, body in ftp.files().items()} == {
        "1-1-r1.json": "created",
        "1-1-r2.json": "modified",
        "1-1-r3-deleted.json": "deleted",
    }
    assert commands(ftp, "STOR", "RNTO")[:2] == ["STOR .1-1-r1.json.part", "RNTO 1-1-r1.json"]


async def test_xml_goes_to_the_folder_of_the_url(server, api, ftp):
    await api.add_destination(ftp.url + "in/{SurveyID}/", auth=AUTH, format="xml")
    await api.submit(note="<&>")
    await server.until_idle()
    assert "<&>" in etree.fromstring(ftp.files()["in/1/1-1-r1.xml"]).itertext()


async def test_only_the_chosen_files_are_attached_and_come_before_the_payload(server, api, ftp):
    await api.publish(questions=[*VISITS["questions"], {"key": "passport", "type": "FILE_UPLOAD", "text": "Passport"}])
    await api.add_destination(ftp.url, auth=AUTH, attach_files=True, only=["photo"])
    photos = [inline("../a\r\nDELE b.jpg", b"one"), inline("../a\r\nDELE b.jpg", b"two")]
    await api.submit(photo=photos, passport=inline("passport.jpg", b"private"))
    await server.until_idle()
    *attached, payload = (line.removeprefix("RNTO ") for line in commands(ftp, "RNTO"))
    files = ftp.files()
    assert (payload, len(files)) == ("1-1-r1.json", 3)
    assert [files[name] for name in attached] == [b"one", b"two"]
    assert all(f'"Value":"{name}"'.encode() in files[payload] for name in attached)
    assert commands(ftp, "DELE") == []


async def test_an_account_that_may_only_upload_is_served_without_renaming(server, api, tmp_path):
    with FtpReceiver(tmp_path / "ftp", permissions=UPLOAD_ONLY) as ftp:
        await api.add_destination(ftp.url, auth=AUTH, rename=False)
        await api.submit()
        await server.until_idle()
    assert (await api.only_delivery())["state"] == "delivered"
    assert commands(ftp, "STOR", "RNFR") == ["STOR 1-1-r1.json"]


async def test_a_passing_refusal_is_retried_on_the_schedule(server, api, ftp):
    ftp.replies["STOR"] = ["452 No room.", "450 Busy."]
    await api.add_destination(ftp.url, auth=AUTH)
    await api.submit()
    for wait in (1, 5):
        await server.advance(wait * MINUTE - 1)
        assert ftp.files() == {}
        await server.advance(1)
    delivery = await api.only_delivery()
    assert [attempt["status"] for attempt in delivery["attempts"]][:2] == [452, 450]
    assert (delivery["state"], list(ftp.files())) == ("delivered", ["1-1-r1.json"])


@pytest.mark.parametrize("reply", ["550 Not allowed.", "500 What?", "503 Out of order."])
async def test_a_lasting_refusal_fails_at_once_even_where_its_code_is_retried_in_http(server, api, ftp, reply):
    ftp.replies["STOR"] = [reply]
    await api.add_destination(ftp.url, auth=AUTH)
    await api.submit()
    await server.until_idle()
    delivery = await api.only_delivery()
    assert (delivery["state"], [attempt["status"] for attempt in delivery["attempts"]]) == ("failed", [int(reply[:3])])


async def test_a_run_of_deliveries_shares_one_connection(server, api, ftp):
    queue = (await api.add_destination(ftp.url, auth=AUTH))["queue"]
    await api.post(f"/api/queues/{queue}/pause")
    for _ in range(5):
        await api.submit()
    await api.post(f"/api/queues/{queue}/resume")
    await server.until_idle()
    assert commands(ftp, "RNTO") == [f"RNTO 1-{number}-r1.json" for number in range(1, 6)]
    assert ftp.connections == 1


async def test_a_test_writes_a_file_and_deletes_it(api, ftp):
    destination = await api.add_destination(ftp.url, auth=AUTH)
    attempt = await api.post(f"/api/destinations/{destination['id']}/test")
    assert (attempt["status"] // 100, attempt["error"]) == (2, None)
    assert commands(ftp, "DELE") == ["DELE 1-0-r1.test"]
    assert ftp.files() == {}


async def test_ftps_sends_nothing_until_the_operator_trusts_the_certificate(server, api, authority, tmp_path):
    with FtpReceiver(tmp_path / "ftp", certificate=authority.server_file()) as ftp:
        await api.add_destination(ftp.url, auth=AUTH)
        await api.submit()
        await server.until_idle()
        assert "certificate" in (await api.only_delivery())["attempts"][0]["error"]
        assert commands(ftp, "USER", "PASS") == []
        await server.restart(ca_file=authority.ca_file)
        await server.advance(MINUTE)
    assert list(ftp.files()) == ["1-1-r1.json"]


async def test_another_port_than_21_needs_the_operators_leave(server, api, ftp):
    await server.restart(allow=("127.0.0.1:21",))
    refused = await api.send("POST", "/api/forms/visits/destinations", {"url": ftp.url})
    assert refused.status == 422
    await server.restart(allow=(refused.detail.rpartition("--allow ")[2],))
    await api.add_destination(ftp.url, auth=AUTH)
    await api.submit()
    await server.until_idle()
    assert list(ftp.files()) == ["1-1-r1.json"]
