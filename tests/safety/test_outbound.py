"""The address rule as an owner meets it. Every address here is loopback, or is refused before anything is dialled."""

import asyncio
import socket

import pytest
from aiohttp import web

DESTINATIONS = "/api/forms/visits/destinations"


async def try_out(api, destination):
    return await api.post(f"/api/destinations/{destination['id']}/test")


@pytest.mark.parametrize(
    ("url", "rule"),
    [
        ("http://127.0.0.1/hook", "127.0.0.1:80"),
        ("https://localhost/hook", "localhost:443"),
        ("http://[::1]:8080/", "[::1]:8080"),
        ("http://2130706433/", "127.0.0.1:80"),
        ("http://example.org@127.0.0.1/", "127.0.0.1:80"),
        ("https://example.org:8443/", "example.org:8443"),
        ("ftp://example.org:2121/", "example.org:2121"),
        ("ftp://example.org:80/", "example.org:80"),
    ],
)
async def test_a_refusal_on_saving_gives_the_flag_that_permits_it(server, api, url, rule):
    saved = await api.add_destination("http://127.0.0.1:1/")
    await server.restart(allow=())
    for method, path in [("POST", DESTINATIONS), ("PATCH", f"/api/destinations/{saved['id']}")]:
        reply = await api.send(method, path, {"url": url})
        assert (reply.status, reply.detail.rpartition(" with ")[2]) == (422, f"--allow {rule}")
    await server.restart(allow=(rule,))
    assert (await api.send("POST", DESTINATIONS, {"url": url})).status == 201


async def test_what_is_no_longer_allowed_is_not_dialled_for_a_delivery_or_a_test(server, api, receiver):
    destination = await api.add_destination(receiver.url)
    await server.restart(allow=())
    await api.submit()
    await server.until_idle()
    [delivery] = await api.items("/api/deliveries", state="failed")
    [attempt] = (await api.get(f"/api/deliveries/{delivery['id']}"))["attempts"]
    for refused in (attempt, await try_out(api, destination)):
        assert refused["error"].endswith(f"--allow 127.0.0.1:{receiver.port}")
    assert receiver.requests == []


async def test_a_name_that_leads_to_loopback_is_refused_when_it_is_dialled(server, api, receiver, monkeypatch):
    look_up = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest, **more: look_up("127.0.0.1", *rest, **more))
    await server.restart(allow=(f"127.0.0.2:{receiver.port}",))
    destination = await api.add_destination(f"http://crm.example.org:{receiver.port}/")
    assert (await try_out(api, destination))["error"].endswith(f"--allow crm.example.org:{receiver.port}")
    assert receiver.requests == []
    await server.restart(allow=(f"crm.example.org:{receiver.port}",))
    assert (await try_out(api, destination))["status"] == 200


async def test_a_redirect_is_not_followed(api, receiver):
    receiver.reply = lambda _: web.Response(status=307, headers={"Location": receiver.url + "/inner"})
    assert (await try_out(api, await api.add_destination(receiver.url + "/hook")))["status"] == 307
    assert [request.path for request in receiver.requests] == ["/hook"]


async def test_a_private_certificate_needs_the_operators_authority(server, api, authority):
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0, ssl=authority.server_context()) as secure:
        destination = await api.add_destination(
            f"https://127.0.0.1:{secure.sockets[0].getsockname()[1]}/", kind="trigger"
        )
        assert "certificate" in (await try_out(api, destination))["error"]
        await server.restart(ca_file=authority.ca_file)
        assert (await try_out(api, destination))["status"] == 200
        await server.stop()
