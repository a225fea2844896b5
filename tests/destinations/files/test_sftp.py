import errno
import sys

import asyncssh
import pytest

from formrelay.base.clock import MINUTE
from tests.destinations.files.conftest import BY_VILLAGE, picture
from tests.support.file_servers import file_server
from tests.support.sftp import OpenSsh, password_server

OTHER_KEY = asyncssh.generate_private_key("ssh-ed25519")


@pytest.fixture
def remote(tmp_path, request):
    with file_server("sftp", tmp_path, request) as running:
        yield running


async def tried(api, **fields):
    added = await api.add_destination(form="homes", **fields)
    return await api.post(f"/api/destinations/{added['id']}/test")


async def host_key(api):
    return (await api.get("/api/destinations/1"))["host_key"]


async def test_the_first_host_key_is_recorded_and_any_other_is_refused_before_signing_in(server, api, remote):
    await api.add_destination(form="homes", **remote.fields(), parallel=4)
    await api.submit(None, "homes")
    await server.until_idle()
    assert await host_key(api) == remote.server.fingerprints[0]
    remote.server.restart(new_host_keys=True)
    await api.submit(None, "homes")
    await server.until_idle()
    error = (await api.post("/api/destinations/1/test"))["error"]
    assert "host_key" in error and remote.server.fingerprints[0] in error
    assert not [line for line in remote.server.log if remote.server.auth["username"] in line]
    assert len(remote.files()) == 1
    await api.patch("/api/destinations/1", {"host_key": f"256 {remote.server.fingerprints[1]} root@host (ECDSA)"})
    await server.advance(MINUTE)
    assert len(remote.files()) == 2


async def test_another_host_does_not_keep_the_key_unless_it_is_given_again(api, console, remote):
    await tried(api, **remote.fields())
    recorded = await host_key(api)
    await api.patch("/api/destinations/1", {"url": remote.server.url})
    await api.patch("/api/destinations/1", {"url": "sftp://a.example.org", "host_key": recorded})
    assert await host_key(api) == recorded
    saved = await console.submit(await console.get("/destinations/1/edit"), "destination", url="sftp://b.example.org")
    assert "Saved." in saved.text
    assert await host_key(api) is None
    await api.patch("/api/destinations/1", {"host_key": recorded})
    await api.patch("/api/destinations/1", {"url": "sftp://c.example.org"})
    assert await host_key(api) is None


async def test_a_stored_password_or_secret_key_goes_to_no_other_host(api):
    for number, url in enumerate(("sftp://relay:secret@a.example.org/", "s3://relay:secret@bucket/"), 1):
        moved = (await api.add_destination(url, "homes"))["url"] + "in"
        await api.patch(f"/api/destinations/{number}", {"url": moved})
        for auth in ({}, {"auth": {"username": "relay", "password": None}}):
            refused = await api.send("PATCH", f"/api/destinations/{number}", {"url": "ftp://b.example.org"} | auth)
            assert refused.detail.startswith("auth.password: the stored one is never sent to another host")
    await api.patch("/api/destinations/1", {"url": "sftp://relay:again@b.example.org"})
    await api.patch("/api/destinations/2", {"url": "s3://other-bucket"})


async def test_the_machines_own_ssh_set_up_is_not_used(api, remote, tmp_path, monkeypatch):
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/id_ed25519").write_text(remote.server.auth["private_key"])
    (tmp_path / ".ssh/config").write_text("Port not-a-number")
    monkeypatch.setenv("HOME", str(tmp_path))
    username = remote.server.auth["username"]
    for secret, value in {"password": "wrong", "private_key": OTHER_KEY.export_private_key().decode()}.items():
        refused = await tried(api, **remote.fields() | {"auth": {"username": username, secret: value}})
        assert f"refused the sign-in. Check auth.username and auth.{secret}." in refused["error"]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"private_key": OTHER_KEY.export_public_key().decode()}, "auth.private_key: it is not a private key"),
        ({"private_key": OTHER_KEY.export_private_key().decode()[:200]}, "auth.private_key: it is not a private key"),
        ({"private_key": OTHER_KEY.export_private_key("pkcs8-pem", "x").decode()}, "it has a passphrase"),
        ({"username": ""}, "auth: give a username"),
        ({"host_key": "MD5:ab:cd"}, "host_key: it is not a fingerprint"),
    ],
)
async def test_a_bad_key_is_refused_when_saving(api, changes, words):
    fields = {"username": "relay", "private_key": OTHER_KEY.export_private_key().decode()} | changes
    document = {"url": "sftp://example.org", "host_key": fields.pop("host_key", None), "auth": fields}
    refused = await api.send("POST", "/api/forms/homes/destinations", document)
    assert refused.status == 422 and words in refused.detail


async def test_saving_without_the_library_says_what_to_install(api, monkeypatch):
    monkeypatch.setitem(sys.modules, "asyncssh", None)
    refused = await api.send("POST", "/api/forms/homes/destinations", {"url": "sftp://a:b@example.org"})
    assert refused.status == 422 and "formrelay[sftp]" in refused.detail


async def test_a_path_may_count_from_the_account_or_from_the_root_but_not_from_both(server, api, tmp_path):
    with OpenSsh(tmp_path / "sftp") as ssh:
        (ssh.folder / "tmp").mkdir()
        for path in ("tmp", "nowhere"):
            error = (await tried(api, url=ssh.url + path, auth=ssh.auth))["error"]
            assert {"tmp": "fits two folders", "nowhere": "is not on the SFTP server"}[path] in error
        await api.delete("/api/destinations/1")
        await api.delete("/api/destinations/2")
        for path in ("a{SurveyID}", "~/tmp/b{SurveyID}/c", f"{ssh.folder}/d{{SurveyID}}", str(ssh.folder)[1:]):
            await api.add_destination(ssh.url + path, "homes", auth=ssh.auth)
        await api.submit(None, "homes")
        await server.until_idle()
        found = {str(path.parent.relative_to(ssh.folder)) for path in ssh.folder.rglob("1-1-r1.json")}
    assert found == {"a1", "tmp/b1/c", "d1", "."}


async def test_missing_rights_are_retried_without_end_and_a_blocked_name_fails_alone(server, api, remote):
    await api.add_destination(form="homes", **remote.fields(), mirror=True, folder=BY_VILLAGE)
    remote.put("Taken", b"a file")
    remote.server.restart(read_only=True)
    for village in ("Kisumu", "Taken", "Siaya"):
        await api.submit(None, "homes", village=village)
    for minutes in (1, 5, 25, 30):
        await server.advance(minutes * MINUTE)
    assert [each["kind"] for each in await api.items("/api/alerts")] == ["stalled"]
    remote.server.restart()
    await server.advance(30 * MINUTE)
    assert [each["state"] for each in await api.items("/api/deliveries")] == ["delivered", "failed", "delivered"]
    assert remote.files().keys() == {"Taken", "Kisumu/_-1/submission.json", "Siaya/_-3/submission.json"}


async def test_a_password_signs_in_and_a_full_disk_is_retried(server, api, tmp_path):
    class Disk(asyncssh.SFTPServer):
        is_full = True

        def write(self, *arguments):
            if self.is_full:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(*arguments)

    (folder := tmp_path / "sftp").mkdir()
    async with password_server(folder, "pässword", Disk) as port:
        await api.add_destination(f"sftp://relay:p%C3%A4ssword@127.0.0.1:{port}", "homes", attach_files=True)
        await api.submit(None, "homes", photo=picture(b"roof"))
        await server.until_idle()
        assert "free space" in (await api.only_delivery())["attempts"][0]["error"]
        Disk.is_full = False
        await server.advance(MINUTE)
    assert {path.name for path in folder.iterdir()} == {"1-1-r1-1-IMG_1.jpg", "1-1-r1.json"}


async def test_the_console_takes_an_address_with_no_scheme_and_shows_the_key_that_a_test_records(api, console, remote):
    await api.add_destination(form="homes", **remote.fields())
    bare = remote.fields()["url"].removeprefix("sftp://")
    assert "Saved." in (await console.submit(await console.get("/destinations/1/edit"), "destination", url=bare)).text
    assert remote.server.fingerprints[0] in (await console.post("/destinations/1/test", {})).text
