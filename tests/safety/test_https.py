import ssl

import pytest

from formrelay.base.errors import SetupError
from formrelay.web.server.https import TrustedProxies
from tests.support.ports import free_port
from tests.support.server import Server

PUBLIC = "https://forms.example.org"
SECURE = {"X-Forwarded-Proto": "https"}


@pytest.fixture(params=["directly", "behind a proxy"])
async def both_ways(request, server, api, authority):
    """Two functions that send a request: over HTTPS, and over plain HTTP."""
    if request.param == "directly":
        port, context = free_port(), ssl.create_default_context(cafile=authority.ca_file)
        certificate = authority.server_file()
        await server.restart(public_url=PUBLIC, tls_cert=certificate, tls_key=certificate, http_port=port)
        return (
            lambda method, path: api.send(method, path, ssl=context),
            lambda method, path: api.send(method, f"http://127.0.0.1:{port}{path}", headers=SECURE),
        )
    await server.restart(public_url=PUBLIC, trusted_proxy=("127.0.0.0/8",))
    return (
        lambda method, path: api.send(method, path, headers=SECURE),
        lambda method, path: api.send(method, path, headers={"X-Forwarded-Proto": "http"}),
    )


async def test_replies_over_https_carry_hsts(both_ways):
    secure, _ = both_ways
    for path, status in [("/api/forms", 200), ("/api/forms/none", 404), ("/health", 200)]:
        reply = await secure("GET", path)
        assert (reply.status, reply.headers["Strict-Transport-Security"]) == (status, "max-age=31536000")


async def test_over_plain_http_pages_are_redirected_programs_are_refused_and_health_answers(both_ways):
    secure, plain = both_ways
    assert (await plain("GET", "/health")).status == 200
    for path in ["/", "/forms/1?tab=a%20b", "/apiary"]:
        reply = await plain("GET", path)
        assert (reply.status, reply.headers["Location"]) == (308, PUBLIC + path)
    assert (await plain("GET", "//elsewhere.example/")).headers["Location"].startswith(PUBLIC + "/")
    for method, path in [("DELETE", "/api/forms/visits"), ("GET", "/api/openapi.json"), ("GET", "/metrics")]:
        reply = await plain(method, path)
        assert reply.status == 403
        assert PUBLIC + path in reply.detail
    assert (await secure("GET", "/api/forms/visits")).status == 200
    for path in ["/links/s3cret/report", "/odk/s3cret/formList"]:
        reply = await plain("GET", path)
        assert reply.status == 403
        assert PUBLIC.encode() in reply.body
        assert b"s3cret" not in reply.body
    assert reply.headers["X-OpenRosa-Version"] == "1.0"


@pytest.mark.parametrize(
    ("trusted", "headers", "status"),
    [
        (("192.0.2.1",), SECURE, 403),
        (("localhost",), SECURE, 200),
        (("127.0.0.1",), {}, 403),
        (("127.0.0.1",), {"X-Forwarded-Proto": "https, http"}, 403),
        ((), SECURE, 403),
        ((), {}, 200),
    ],
)
async def test_only_a_trusted_proxy_can_report_https(server, api, trusted, headers, status):
    await server.restart(public_url=PUBLIC, trusted_proxy=trusted)
    assert (await api.send("GET", "/api/forms", headers=headers)).status == status


@pytest.mark.parametrize(
    ("peer", "forwarded", "client"),
    [
        ("10.0.0.1", "203.0.113.7", "203.0.113.7"),
        ("10.0.0.1", "198.51.100.1, 203.0.113.7, 10.0.0.2", "203.0.113.7"),
        ("::ffff:10.0.0.1", "[2001:db8::1]:4711", "2001:db8::1"),
        ("10.0.0.1", "203.0.113.7:4711", "203.0.113.7"),
        ("10.0.0.1", "203.0.113.7, unknown", "10.0.0.1"),
        ("198.51.100.1", "203.0.113.7", "198.51.100.1"),
    ],
)
def test_the_client_is_the_last_address_that_a_trusted_proxy_reports(peer, forwarded, client):
    scope = {"client": (peer, 1), "scheme": "http", "headers": [(b"x-forwarded-for", forwarded.encode())]}
    TrustedProxies(("10.0.0.0/24",)).apply(scope)
    assert scope["client"][0] == client


async def test_the_log_says_once_why_a_browser_behind_an_unnamed_proxy_is_redirected_in_a_loop(server, api, caplog):
    await server.restart(public_url=PUBLIC, trusted_proxy=("192.0.2.1",))
    for _ in range(2):
        assert (await api.send("GET", "/", headers=SECURE)).status == 308
    [advice] = [message for message in caplog.messages if "--trusted-proxy" in message]
    assert "forwarded by 127.0.0.1" in advice


async def test_plain_http_on_loopback_has_no_hsts(api):
    assert "Strict-Transport-Security" not in (await api.send("GET", "/api/forms")).headers


async def test_with_a_certificate_the_public_url_is_https_by_default(storage, authority):
    async with Server(storage, tls_cert=authority.server_file()) as server:
        assert server.service.relay.public_url == server.url
        assert server.url.startswith("https://127.0.0.1:")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"host": "0.0.0.0"}, "needs --public-url"),
        ({"host": "0.0.0.0", "public_url": "http://forms.example.org"}, f"must be https.*Use {PUBLIC}"),
        ({"public_url": "http://localhost.example.org"}, "must be https"),
        ({"host": "0.0.0.0", "public_url": PUBLIC}, "--tls-cert.*--trusted-proxy"),
        ({"public_url": "forms.example.org"}, "not a web address"),
        ({"public_url": "https://forms.example.org:port"}, "not a web address"),
        ({"public_url": PUBLIC + "/relay"}, "nothing more"),
        ({"trusted_proxy": ("proxy.example.org",)}, "not an address or network"),
        ({"http_port": 8080}, "use --port"),
        ({"port": 70000}, "--port 70000 is not a valid port"),
    ],
)
async def test_settings_that_are_unsafe_or_mistyped_stop_the_start(storage, settings, message):
    with pytest.raises(SetupError, match=message):
        await Server(storage, **settings).start()
    assert not storage.data_dir.exists()


async def test_a_certificate_that_cannot_be_served_is_explained(storage, authority, tmp_path):
    certificate = authority.server_file()
    for settings, message in [
        ({"tls_key": certificate}, "needs --tls-cert"),
        ({"tls_cert": certificate, "tls_key": tmp_path / "gone.pem"}, "Cannot read .*gone.pem"),
        ({"tls_cert": certificate, "tls_key": authority.server_file()}, "not the key of"),
        ({"tls_cert": authority.ca_file}, "its private key"),
        ({"tls_cert": certificate, "public_url": "http://localhost"}, "must begin with https"),
    ]:
        with pytest.raises(SetupError, match=message):
            await Server(storage, **settings).start()
