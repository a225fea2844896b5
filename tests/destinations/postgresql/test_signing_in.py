"""Passwords, TLS and rights against a real server, and what the URL may say."""

import os
import re
import shutil

import pytest

from formrelay.base.clock import MINUTE
from formrelay.destinations.types.postgresql.connection import ssl_mode_for
from formrelay.destinations.types.postgresql.settings import TableSettings
from tests.support.certificates import Authority
from tests.support.postgres import PASSWORD, PostgresServer, query
from tests.support.samples import ROOT


class TlsServer(PostgresServer):
    """The account `formrelay` needs a password. The others need TLS too, and `certified` only a client's key."""

    def use_tls(self, authority):
        data = self._folder / "data"
        for name, source in (("server.pem", authority.server_file("localhost")), ("ca.pem", authority.ca_file)):
            shutil.copy(source, data / name)
            shutil.chown(data / name, data.owner())
            (data / name).chmod(0o600)
        with (data / "postgresql.conf").open("a") as settings:
            settings.write("ssl = on\nssl_cert_file = 'server.pem'\nssl_key_file = 'server.pem'\n")
            settings.write("ssl_ca_file = 'ca.pem'\n")
        rules = ("host all formrelay", "scram-sha-256"), ("hostssl all certified", "cert"), ("hostssl all all", "md5")
        (data / "pg_hba.conf").write_text("".join(f"{who} 127.0.0.1/32 {how}\n" for who, how in rules))
        self.execute("CREATE ROLE certified LOGIN SUPERUSER; CREATE ROLE guest LOGIN PASSWORD 'guest'")
        self.crash()
        self.start()


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
def secure(authority):
    with TlsServer() as running:
        running.use_tls(authority)
        yield running


async def problem(api, url, **fields):
    added = await api.add_destination(url, **fields)
    error = (await api.post(f"/api/destinations/{added['id']}/test"))["error"]
    await api.delete(f"/api/destinations/{added['id']}")
    return error


async def test_a_certificate_is_verified_against_ca_or_the_servers_authorities(
    server, api, secure, authority, tmp_path
):
    await server.restart(allow=("localhost",))
    by_address, ca = secure.new_database("template0"), authority.ca_file.read_text()
    url = by_address.replace("127.0.0.1", "localhost")
    assert await problem(api, url, ca=ca) is None
    assert 'put its certificate in "ca"' in await problem(api, f"{url}?sslmode=verify-full")
    assert "certificate verify failed" in await problem(api, url, ca=Authority(tmp_path).ca_file.read_text())
    assert "Use the host name that its certificate" in await problem(api, by_address, ca=ca)
    assert await problem(api, f"{by_address}?sslmode=require") is None
    await server.restart(ca_file=authority.ca_file)
    assert await problem(api, f"{url}?sslmode=verify-full") is None


def test_only_loopback_or_the_owner_can_do_without_a_verified_certificate():
    url = "postgresql://localhost/warehouse"
    modes = [ssl_mode_for(TableSettings(url=url), peer) for peer in ("127.0.0.1", "::1", "192.0.2.1")]
    assert modes == ["prefer", "prefer", "verify-full"]
    assert ssl_mode_for(TableSettings(url=f"{url}?sslmode=require"), "192.0.2.1") == "require"


async def test_each_failure_to_sign_in_names_its_cause_and_its_fix(api, secure, warehouse):
    url = secure.new_database("template0")
    guest = url.replace(f"formrelay:{PASSWORD}", "guest:guest")
    for given, expected in [
        (url.replace(PASSWORD, "wrong"), 'failed for user "formrelay". Check the user and the password.'),
        (f"{url}x", "does not exist. Create that database"),
        (f"{guest}?sslmode=disable", "must allow this server and account in pg_hba.conf"),
        (guest, "permission denied for schema public. The account needs CREATE on the schema"),
        (f"{warehouse.url}?sslmode=require", "Turn on TLS there"),
    ]:
        assert expected in await problem(api, given)


async def test_nothing_is_lost_while_the_password_or_the_rights_are_wrong(server, api, secure):
    url = secure.new_database("template0")
    await api.submit(note="waited")
    await api.add_destination(url.replace(f"formrelay:{PASSWORD}", "guest:wrong"))
    for _ in range(3):
        await server.advance(30 * MINUTE)
    await api.patch("/api/destinations/1", {"auth": {"username": "guest", "password": "guest"}})
    await server.advance(30 * MINUTE)
    assert "needs CREATE" in (await api.only_delivery())["attempts"][-1]["error"]
    query(url, "GRANT CREATE ON SCHEMA public TO guest")
    await server.advance(30 * MINUTE)
    assert query(url, "SELECT note FROM visits") == [("waited",)]


async def test_the_guides_accounts_can_write_and_read_and_no_more(server, api, secure):
    url = secure.new_database("template0")
    guide = (ROOT / "docs" / "database.md").read_text().partition("## An account")[2]
    query(url, re.search(r"```sql\n(.*?)```", guide, re.DOTALL)[1].replace("warehouse", url.rpartition("/")[2]))
    await api.add_destination(url.replace(f"formrelay:{PASSWORD}", "formrelay_writer:change-me"))
    await api.submit(note="hello")
    await server.until_idle()
    reader = url.replace(f"formrelay:{PASSWORD}", "dashboard:change-me-too")
    assert query(reader, "SELECT note, has_table_privilege('field_data.visits', 'update') FROM field_data.visits") == [
        ("hello", False)
    ]


async def test_nothing_of_the_servers_own_is_used(api, secure, authority, tmp_path, monkeypatch):
    url = secure.new_database("template0")
    (home := tmp_path / "home" / ".postgresql").mkdir(parents=True)
    client = authority.server_file("certified")
    files = {
        "PGPASSFILE": (home.parent / ".pgpass", f"*:*:*:*:{PASSWORD}\n"),
        "PGSERVICEFILE": (home.parent / ".pg_service.conf", f"[own]\npassword={PASSWORD}\noptions=-c role=guest\n"),
        "PGSSLCERT": (home / "postgresql.crt", client.read_text()),
        "PGSSLKEY": (home / "postgresql.key", client.read_text()),
        "PGSSLROOTCERT": (home / "root.crt", authority.ca_file.read_text()),
    }
    for name, (path, text) in files.items():
        path.write_text(text)
        path.chmod(0o600)
        monkeypatch.setenv(name, str(path))
    variables = {"HOME": str(home.parent), "PGPASSWORD": PASSWORD, "PGSERVICE": "own", "PGSSLMODE": "verify-full"}
    for name, value in (variables | {"PGOPTIONS": "-c default_transaction_read_only=on"}).items():
        monkeypatch.setenv(name, value)
    assert await problem(api, url) is None
    assert "no password supplied" in await problem(api, url.replace(f":{PASSWORD}", ""))
    certified = url.replace(f"formrelay:{PASSWORD}", "certified")
    assert "requires a valid client certificate" in await problem(api, f"{certified}?sslmode=require")
    assert "certificate verify failed" in await problem(api, f"{url}?sslmode=verify-ca")
    monkeypatch.setenv("PGSERVICE", "undefined")
    assert (await problem(api, url), os.environ["PGSERVICE"]) == (None, "undefined")


async def test_what_cannot_be_saved_is_refused_with_its_cause(api, warehouse):
    url = warehouse.url
    for fields, expected in [
        ({"url": f"{url}?host=/tmp"}, 'parameter "host" is not accepted'),
        ({"url": f"{url}?sslmode=require&sslmode=disable"}, "give sslmode once"),
        ({"url": f"{url}?sslmode=yes"}, "one of disable"),
        ({"url": "postgresql:///warehouse"}, "host or port is not valid"),
        ({"url": "postgresql://a:b@%2Ftmp/warehouse"}, "host or port is not valid"),
        ({"url": url.replace("127.0.0.1", "127.0.0.1,127.0.0.1")}, "host or port is not valid"),
        ({"url": url.replace(f"formrelay:{PASSWORD}@", "")}, "needs a user"),
        ({"url": url, "table": "public.Visits"}, 'such as "public_visits"'),
        ({"url": url, "schema": "x" * 64}, "1 to 63 bytes"),
        ({"url": url, "ca": "hello"}, "expected a PEM certificate"),
        ({"url": url, "parallel": 2}, 'no setting "parallel"'),
    ]:
        refused = await api.send("POST", "/api/forms/visits/destinations", fields)
        assert refused.status == 422 and expected in refused.detail and PASSWORD not in refused.detail
