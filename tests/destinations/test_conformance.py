"""What every type of destination must do. A type with no module in `receivers` fails all of it."""

import logging
import socket
from importlib import import_module

import pytest
from jsonschema import Draft202012Validator
from msgspec.structs import replace

from formrelay.base.clock import iso
from formrelay.base.exact_json import decode, encode
from formrelay.base.limits import Limits
from formrelay.destinations import registry
from formrelay.destinations.documents import read_destination
from formrelay.destinations.interface import Message, Origin
from formrelay.destinations.objects import flattened
from formrelay.destinations.settings import Secrets
from formrelay.destinations.signing import new_secret


@pytest.fixture(params=registry.TYPES)
def own(request):
    return registry.TYPES[request.param]


@pytest.fixture
async def remote(server, own, tmp_path, request):
    async with import_module(f"tests.destinations.receivers.{own.name}").receiver(tmp_path, request) as running:
        await fields_at(server, running, running.port)
        yield running


async def fields_at(server, remote, port):
    """The fields of a destination that sends to that port. If the operator chooses the port, the server is told."""
    if remote.server_settings:
        await server.restart(**remote.server_settings(port))
    return remote.fields(port)


@pytest.fixture
def unused_socket():
    """It refuses connections until `listen` is called, and then never answers."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound


async def test_a_saved_destination_fits_the_schema_and_can_be_sent_back_unchanged(server, api, own, remote):
    added = await api.add_destination(**remote.fields(remote.port))
    assert added["type"] == own.name
    components = (await api.get("/api/openapi.json"))["components"]
    shown = await api.get("/api/destinations/1")
    changes = {name: shown[name] for name in components["schemas"]["DestinationFields"]["properties"] if name in shown}
    for name, body in (("NewDestination", added), ("DestinationFields", changes)):
        Draft202012Validator({"$ref": f"#/components/schemas/{name}", "components": components}).validate(body)
    assert flattened(changes).keys() >= own.fields.keys() - own.auth_fields
    assert await api.patch("/api/destinations/1", changes) == shown
    await api.submit(note="after")
    await server.until_idle()
    assert remote.copy() == {1: 1}


async def test_the_console_and_the_command_line_offer_each_field(api, console, cli, own, remote):
    await api.add_destination(**remote.fields(remote.port))
    before, editing = await api.get("/api/destinations/1"), await console.get("/destinations/1/edit")
    flags = await cli.text("destination", "add", "--help")
    for name, field in own.fields.items():
        assert field.setting.label in editing.text
        assert "--" + (field.setting.flag or name).replace("_", "-") in flags
    assert editing.html.xpath("//*[@name=$name]", name="url")
    assert not set(editing.html.xpath("//@name")) & (registry.FIELDS.keys() - own.fields.keys())
    assert "Saved." in (await console.submit(editing, "destination")).text
    assert await api.get("/api/destinations/1") == before


async def test_no_secret_is_shown_logged_or_stored_in_the_clear(server, api, console, cli, storage, remote, caplog):
    caplog.set_level(logging.INFO, "formrelay")
    await api.add_destination(**remote.fields(remote.port))
    await api.submit(note="hello")
    await server.until_idle()
    delivery = await api.only_delivery()
    paths = ("/destinations/1", "/destinations/1/edit", "/forms/1/destinations", f"/deliveries/{delivery['id']}")
    pages = [await console.get(path) for path in paths]
    assert {page.status for page in pages} == {200}
    texts = [page.body for page in pages] + [str(await api.get("/api/destinations/1")), str(delivery), caplog.text]
    texts.append(await cli.text("destination", "show", 1))
    texts += [path.read_bytes().decode(errors="ignore") for path in storage.data_dir.glob("formrelay.db*")]
    assert remote.secrets and not [secret for secret in remote.secrets for text in texts if secret in text]


async def test_a_preview_sends_nothing(server, api, console, own, remote):
    await api.submit(note="hello")
    await api.add_destination(**remote.fields(remote.port))
    await server.until_idle()
    backfilled = remote.everything() if own.starts_with_backfill else b""
    shown = await console.get("/destinations/1/edit")
    assert "With the answers of submission 1" in shown.text and shown.html.xpath("//*[@id='request']//pre")
    assert remote.everything() == backfilled


async def test_a_test_tells_whether_the_receiver_works_and_leaves_no_copy(server, api, remote, unused_socket):
    async def tested(port):
        added = await api.add_destination(**await fields_at(server, remote, port))
        return await api.post(f"/api/destinations/{added['id']}/test")

    passed, failed = await tested(remote.port), await tested(unused_socket.getsockname()[1])
    assert (passed["delivered"], passed["error"], failed["delivered"]) == (True, None, False)
    assert "refused" in failed["error"]
    assert (remote.copy(), await api.items("/api/deliveries")) == ({}, [])


async def test_the_copy_follows_edits_deletions_the_condition_and_only(server, api, own, remote):
    earlier = await api.submit(status="unsafe", note="private")
    await api.add_destination(**remote.fields(remote.port), when="status.unsafe", only=["status"])
    await api.post("/api/destinations/1/backfill", None if own.sends_history else {"count": 1})
    edited, fixed, deleted, _ = [
        await api.submit(status=status, note="private") for status in ["unsafe"] * 3 + ["safe"]
    ]
    await server.until_idle()
    assert remote.copy() == {1: 1, 2: 1, 3: 1, 4: 1}
    await api.edit(edited, note="private too")
    await api.edit(fixed, status="safe")
    await api.delete(f"/api/submissions/{deleted['id']}")
    await server.until_idle()
    assert remote.copy() == {earlier["respondent_id"]: 1, edited["respondent_id"]: 2}
    assert b"private" not in remote.everything()


@pytest.mark.parametrize("fault", ["refused", "within 0.2 s"])
async def test_a_receiver_that_is_down_or_silent_is_retried_and_loses_nothing(
    server, api, own, remote, unused_socket, fault
):
    if fault != "refused":
        unused_socket.listen()
    await api.add_destination(**await fields_at(server, remote, unused_socket.getsockname()[1]), timeout=0.2)
    await api.submit(note="hello")
    await server.until_idle()
    delivery = await api.only_delivery()
    assert (delivery["state"], delivery["next_attempt_at"]) == (
        "pending",
        iso(server.clock.now() + own.schedule.waits[0]),
    )
    assert fault in delivery["attempts"][0]["error"]
    await api.patch("/api/destinations/1", await fields_at(server, remote, remote.port) | {"timeout": None})
    await server.advance(own.schedule.waits[0] if remote.server_settings else 0)  # only a new URL ends the wait
    assert remote.copy() == {1: 1}


async def test_the_address_rule_holds_when_saving_and_when_connecting(server, api, remote):
    await api.add_destination(**remote.fields(remote.port))
    await server.restart(allow=())
    if remote.server_settings:  # no owner chooses where it connects, so the operator need not allow it as well
        assert (await api.post("/api/destinations/1/test"))["delivered"]
        return
    refused = await api.send("POST", "/api/forms/visits/destinations", remote.fields(remote.port))
    assert refused.status == 422 and f"--allow 127.0.0.1:{remote.port}" in refused.detail
    await api.submit(note="hello")
    await server.until_idle()
    assert "--allow" in (await api.only_delivery())["attempts"][0]["error"]
    assert remote.everything() == b""


async def test_a_session_gives_a_result_for_each_message(server, api, own, remote):
    relay = server.service.relay
    first = await relay.submissions.get(await relay.tokens.authenticate(api.token), (await api.submit(note="a"))["id"])
    document = decode(encode(remote.fields(remote.port)), Limits())
    settings, secrets = read_destination(document, None, Secrets(new_secret()))
    revisions = [
        first,
        replace(first, respondent_id=2, submission_id=first.submission_id[:-4] + "abcd"),
        replace(first, number=2),
    ]
    context = {"owner_id": 1, "origin": Origin("0" * 32, [first.form], {}, 0)}
    messages = [
        Message(f"msg_{number}", "created", each, settings, secrets, relay.submissions.links(each), **context)
        for number, each in enumerate(revisions)
    ]
    session = own.open_session(server.service.resources)
    results = await session.send(messages)
    await session.close()
    assert ([result.verdict for result in results], remote.copy()) == (["delivered"] * 3, {1: 2, 2: 1})
