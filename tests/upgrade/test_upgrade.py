"""What a release stored opens whole. A migration must pass these tests as they are, and never change a fixture."""

import json
import re
from zipfile import ZipFile

import pytest

from formrelay.base.errors import SetupError
from formrelay.store.backup import restore
from tests.support.clock import ManualClock
from tests.support.console import Console
from tests.support.ftp import FtpReceiver
from tests.support.receiver import Receiver
from tests.support.server import Server
from tests.upgrade import observing
from tests.upgrade.fixture import RELEASES, Fixture

each_release = pytest.mark.parametrize("release", sorted(path.name for path in RELEASES.iterdir()))


def differences(old, new, place=""):
    """Where `new` lacks or changes something that `old` has. It may have more fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in old.items():
            yield from differences(value, new.get(name, "(missing)"), f"{place} {name}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for number, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{place} {number}")
    elif old != new or type(old) is not type(new):
        yield f"{place}: {old!r} became {new!r}"


def without_error_texts(shown):
    """The wording of a refusal is not stored, nor is the advice in an alert, so both may change."""
    shown = json.loads(re.sub(r"(?<=\\n\\n)(?:[^\\]|\\\")*:(?=\\nhttp\S+/queues/)", "", json.dumps(shown)))
    shown = json.loads(re.sub(r"Destination: [^\\]*\\n\\n", "", json.dumps(shown)))
    refused = {path for path, reply in shown.items() if isinstance(reply, dict) and reply["status"] >= 400}
    return shown | {path: {"status": shown[path]["status"]} for path in refused}


async def check_console(server, email, password, cookies, welcome):
    async with Console(server) as browser:
        assert (await browser.get("/account", cookies=cookies)).path == "/account"
    async with Console(server) as browser:
        sign_in = await browser.get("/account")
        assert sign_in.path != "/account"
        await browser.submit(sign_in, email=email, password=password)
        assert (await browser.get("/account")).path == "/account"
    async with Console(server) as browser:
        await browser.post(welcome, {"password": password}, allow_redirects=False)
        assert (await browser.get("/account")).path == "/account"


async def check_new_work(server, observed, receiver):
    """Keys, numbers, queues, conditions and the record of what each destination has are used for new work."""
    api = server.api(observed["tokens"]["admin"])
    before = await api.items("/api/forms/visits/submissions")
    again = await api.submit("plain", status="safe", note="Zoë")
    assert again["id"] == before[1]["id"]
    assert (await api.publish(key="new"))["id"] > 5  # the form with that number was removed
    for destination in await api.items("/api/destinations"):
        undelivered = await api.items("/api/deliveries", destination=destination["id"])
        is_complete = all(each["state"] == "delivered" for each in undelivered) and destination["url"].endswith(
            "/delivered"
        )
        if is_complete:  # what the release had queued counts as confirmed
            assert (destination["in_step"] > 0, destination["out_of_step"]) == (True, 0)
    receiver.requests.clear()
    await api.edit(before[0], status="safe")
    await api.edit(before[1], status="unsafe")
    await server.until_idle()
    assert receiver.summaries("/delivered") == [("deleted", "edited", 3), ("created", "plain", 2)]
    assert receiver.summaries("/wells") == []
    await server.advance(10 * observing.MINUTE)  # the wait for a submission's last piece ends
    assert receiver.summaries("/wells") == [("created", "uuid:3", 1)]
    first = observed["shown"]["/api/destinations"]["body"]["items"][0]
    assert (await api.add_destination(first["url"]))["queue"] == first["queue"]


@each_release
@pytest.mark.parametrize(
    ("source", "way", "target"),
    [
        ("sqlite", "in place", "sqlite"),
        ("postgres", "in place", "postgres"),
        ("sqlite", "backup", "postgres"),
        ("postgres", "backup", "sqlite"),
    ],
)
async def test_what_a_release_stored_opens_whole(new_storage, tmp_path, release, source, way, target):
    storage, clock = new_storage(target), ManualClock()
    with FtpReceiver(tmp_path / "ftp") as ftp:
        async with Receiver(clock) as receiver:
            receiver.reply = observing.still_failing
            fixture = Fixture(release, source, http=receiver.port, ftp=ftp.port)
            observed, tokens = fixture.observed, fixture.observed["tokens"]
            clock.advance(observed["now"] - clock.now())
            if way == "backup":
                await restore(storage, fixture.write_backup(tmp_path / "backup.zip"), moving=True)
                assert list((storage.data_dir / "scratch").iterdir()) == []
            else:
                fixture.install(storage)

            async with Server(storage, clock, public_url=observing.PUBLIC_URL) as server:
                shown = await observing.shown(server, tokens)
                assert list(differences(without_error_texts(observed["shown"]), without_error_texts(shown))) == []
                assert await observing.open_links(server, observed["links"]) == observed["links"]
                await check_console(server, **observed["console"])

                sent = await observing.continue_delivering(server, tokens, receiver, ftp)
                assert sent == observed["sent"]
                first, retry = observed["first attempt"], sent["http"]["/retrying"][0]
                assert (retry["headers"]["webhook-id"], retry["body"]) == (
                    first["headers"]["webhook-id"],
                    first["body"],
                )
                await check_new_work(server, observed, receiver)


@each_release
async def test_an_old_backup_that_cannot_be_upgraded_leaves_an_empty_store(storage, tmp_path, release):
    whole = Fixture(release, "sqlite").write_backup(tmp_path / "whole.zip")
    with ZipFile(whole) as source, ZipFile(tmp_path / "doubled.zip", "w") as doubled:
        for name in source.namelist():
            doubled.writestr(name, source.read(name) * (2 if name == "tables/submissions.jsonl" else 1))
        summary = json.loads(source.read("manifest.json"))["summary"]
    with pytest.raises(SetupError, match="Nothing was restored"):
        await restore(storage, tmp_path / "doubled.zip")
    assert list((storage.data_dir / "scratch").iterdir()) == []
    assert (await restore(storage, whole)).submissions == summary["submissions"]
