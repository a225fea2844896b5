"""The address rule, names and certificates, on real connections."""

import asyncio
import socket
import threading

import pytest

from formrelay.base.errors import SetupError
from formrelay.net.request import HttpRequest
from tests.support.misbehaving import RawReceiver, answer, nonsense


def get(url, timeout=20):
    return HttpRequest("GET", url, {}, None, timeout)


def resolving(*answers):
    remaining = list(answers)

    async def resolve(name):
        return remaining.pop(0)

    return resolve


@pytest.mark.parametrize("host", ["127.0.0.1", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]", "localhost"])
async def test_loopback_is_dialled_only_with_the_rule_that_the_refusal_gives(make_network, host):
    async with RawReceiver() as receiver:
        request = get(f"http://{host}:{receiver.port}/")
        refused = await make_network().http.send(request)
        assert (refused.forbidden, refused.status, receiver.connections) == (True, None, 0)

        async def only_the_receiver(name):
            return ["127.0.0.1"]

        rule = refused.error.partition("--allow ")[2]
        assert (await make_network(rule, resolve=only_the_receiver).http.send(request)).status == 200


async def test_a_name_that_resolves_differently_the_second_time_is_checked_again(make_network):
    network = make_network("127.0.0.1", resolve=resolving(["127.0.0.2", "127.0.0.1"], ["127.0.0.2"]))
    async with (
        RawReceiver(answer(headers=["Connection: close"])) as allowed,
        RawReceiver(host="127.0.0.2", port=allowed.port) as other,
    ):
        first, second = [await network.http.send(get(f"http://crm.example:{allowed.port}/")) for _ in range(2)]
    assert (first.status, second.forbidden, other.connections) == (200, True, 0)
    assert second.error.endswith(f"--allow crm.example:{allowed.port}")


async def test_an_allowed_name_does_not_open_its_address_to_others(make_network):
    network = make_network("crm.example", "127.0.0.2", resolve=resolving(["127.0.0.1"], ["127.0.0.1"]))
    async with RawReceiver() as receiver:
        hosts = ("CRM.example", "other.example", "127.0.0.1")
        outcomes = [await network.http.send(get(f"http://{host}:{receiver.port}/")) for host in hosts]
    assert [outcome.forbidden for outcome in outcomes] == [False, True, True]
    assert len(receiver.requests) == 1


async def test_the_next_address_is_tried_when_one_is_down(make_network):
    network = make_network("crm.example", resolve=resolving(["127.0.0.2", "127.0.0.1"]))
    async with RawReceiver() as receiver:
        with socket.socket() as unheard:
            unheard.bind(("127.0.0.2", receiver.port))
            assert (await network.http.send(get(f"http://crm.example:{receiver.port}/"))).status == 200


async def test_slow_names_hold_up_no_other(network, monkeypatch):
    given_up, asked, system = threading.Event(), [], socket.getaddrinfo

    def getaddrinfo(name, *args, **options):
        asked.append(name)
        if name.startswith("slow"):
            given_up.wait()
            raise socket.gaierror(socket.EAI_AGAIN, "no answer")
        return system("127.0.0.1", *args, **options)

    async with RawReceiver() as receiver:
        monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
        urls = [f"http://slow{number % 100}.example:{receiver.port}/" for number in range(200)]
        slow = asyncio.gather(*(network.http.send(get(url, 600)) for url in urls))
        try:
            impatient = await network.http.send(get(urls[0], 0.05))
            healthy = await network.http.send(get(f"http://healthy.example:{receiver.port}/"))
        finally:
            given_up.set()
        assert all("could not be resolved" in outcome.error and not outcome.forbidden for outcome in await slow)
    assert "Timed out" in impatient.error
    assert (healthy.status, len(asked)) == (200, 101)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_a_certificate_from_the_operators_ca_is_accepted(network, authority, host):
    async with RawReceiver(tls=authority.server_context()) as receiver:
        assert (await network.http.send(get(f"https://{host}:{receiver.port}/"))).status == 200


async def test_a_certificate_for_another_name_is_refused(network, authority):
    async with RawReceiver(tls=authority.server_context("other.example")) as receiver:
        outcome = await network.http.send(get(receiver.url))
    assert "certificate was refused" in outcome.error and "mismatch" in outcome.error
    assert (receiver.requests, outcome.forbidden) == ([], False)


async def test_a_certificate_from_an_unknown_ca_is_refused(make_network, authority):
    async with RawReceiver(tls=authority.server_context()) as receiver:
        outcome = await make_network("127.0.0.1").http.send(get(receiver.url))
    assert "certificate was refused" in outcome.error and "issuer" in outcome.error
    assert receiver.requests == []


async def test_a_port_that_speaks_no_tls_is_told_as_such(network):
    async with await asyncio.start_server(nonsense, "127.0.0.1", 0) as server:
        outcome = await network.http.send(get(f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/"))
    assert outcome.error.startswith("TLS failed")


@pytest.mark.parametrize(("name", "words"), [("missing.pem", "No such file"), ("text.pem", "no certificate")])
async def test_an_unusable_ca_file_stops_the_start(make_network, tmp_path, name, words):
    (tmp_path / "text.pem").write_text("not a certificate")
    with pytest.raises(SetupError, match=words):
        make_network(ca_file=tmp_path / name)
