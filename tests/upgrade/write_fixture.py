"""Writes the data that the upgrade test opens, with the code of a release and that release's own test support.

    git worktree add ../release COMMIT
    python tests/upgrade/write_fixture.py ../release COMMIT

For each database, `releases/COMMIT/DATABASE/` gets `database.sql`, `folder.json` (the key and the uploaded files),
`backup.json` (the entries of a backup) and `observed.json` (what the release showed and then sent). All data and
secrets are made up. Add a fixture for each release that changes what is stored, and never rewrite an earlier one.
"""

# ruff: noqa: E402 (the release must be on the path before it is imported)

import asyncio
import json
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from zipfile import ZipFile

CHECKOUT, RELEASE = Path(sys.argv[1]).resolve(), sys.argv[2]
sys.path[:0] = [str(CHECKOUT / "src"), str(CHECKOUT)]

import observing
from observing import PUBLIC_URL

import formrelay
from formrelay.store.backup import back_up
from formrelay.store.opening import StorageSettings
from tests.field_tools.phone import Phone, instance
from tests.support import ftp as ftp_support
from tests.support.api import multipart
from tests.support.console import EMAIL, PASSWORD, Console, welcome_path
from tests.support.field_forms import xlsform
from tests.support.postgres import PostgresServer
from tests.support.receiver import Receiver
from tests.support.server import Server
from tests.support.stored import photo


async def add_field_records(server, api, submit_token):
    rows = "type|name|label\ntext|name|Name\nimage|photo|Photo\nselect_one_from_file villages.csv|village|Village"
    for version, more in ((1, ""), (2, "\ninteger|depth|Depth")):
        form = xlsform(rows + more, settings=f"form_id|form_title|version\nwells|Wells|{version}")
        media = b"name,label\nv1,Ndioum\n" + b"v2,Podor\n" * (version - 1)
        await api.post("/api/forms", data=multipart(("file", "wells.xlsx", form), ("file", "villages.csv", media)))
        if version == 1:
            phone = Phone(server, submit_token)
            files = {"well.jpg": b"a well", "audit.csv": b"event\nstart\n"}
            await phone.submit(instance("uuid:1", name="Old well", photo="well.jpg", village="v1"), files)
    await phone.submit(instance("uuid:2", "uuid:1", name="Deep well", photo="well.jpg", village="v2", depth=40))
    record = {"_id": 7, "meta/instanceID": "uuid:k", "name": "From Kobo", "_submission_time": "2026-03-02T08:15:00"}
    await api.post("/api/forms/wells/submissions?from=kobo", record)
    survey = {"elements": [{"type": "rating", "name": "score"}, {"type": "file", "name": "scan"}]}
    await api.post("/api/forms", data=multipart(("file", "feedback.json", json.dumps(survey).encode())))
    scan = [{"name": "scan.txt", "type": "text/plain", "content": "data:text/plain;base64,c2Nhbg=="}]
    await api.post("/api/forms/feedback/submissions?from=surveyjs", {"score": 4, "scan": scan, "extra": "undeclared"})


async def fill(server, receiver, ftp):
    """Use every feature that stores something. Returns the tokens."""
    api = await server.new_owner(EMAIL)
    tokens = {"admin": api.token, "other owner": (await server.new_owner("other@example.org")).token}
    await api.publish()
    tokens["read"] = (await api.new_token("read", "visits")).token
    tokens["submit"] = (await api.new_token("submit")).token
    revoked = await api.post("/api/tokens", {"name": "lost phone", "scope": "read"})
    tokens["revoked"] = revoked["token"]
    await api.delete(f"/api/tokens/{revoked['id']}")
    await api.publish_example()
    await api.submit_example()
    await add_field_records(server, api, tokens["submit"])
    await api.publish(key="removed")
    await api.delete("/api/forms/removed")

    async def add(path, **fields):
        return await api.add_destination(f"{receiver.url}/{path}", **fields)

    receiver.reply = lambda request: {"/retrying": 503, "/failed": 400, "/held": 500}.get(request.path, 200)
    await add("delivered", when="status.unsafe", data="simple", rbr_link=True, only=["status", "photo"])
    retrying = await add("retrying", auth={"bearer": "made-up"}, headers={"X-Team": "north"}, data="simple", timeout=9)
    await api.post(f"/api/destinations/{retrying['id']}/rotate-secret")
    await add("failed", when='note = "Zoë"', format="xml", version=1, auth={"username": "u", "password": "made-up"})
    await add("held", kind="trigger", retry=[], events=["created", "deleted"], rate=1000)
    removed = await add("removed", kind="trigger", when="status.safe")
    auth = {"username": ftp_support.USERNAME, "password": ftp_support.PASSWORD}
    upload = await api.add_destination(ftp.url + "in/{SurveyID}/", auth=auth, attach_files=True, rename=False)
    for paused in (upload, removed):
        await api.post(f"/api/queues/{paused['queue']}/pause")

    async def done(request):
        result = await request
        await server.until_idle()
        return result

    edited = await done(api.submit("edited", status="unsafe", note="First", photo=photo(b"a roof")))
    await done(api.edit(edited, status="unsafe", note="Second 🔒", photo=photo(b"a new roof")))
    await done(api.submit("plain", status="safe", note="Zoë"))
    deleted = await done(api.submit("deleted", status="unsafe", photo=photo(b"erased")))
    await done(api.delete(f"/api/submissions/{deleted['id']}"))
    await done(api.delete(f"/api/destinations/{removed['id']}"))
    await add("wells", form="wells", data="simple")
    waiting = instance("uuid:3", name="In pieces", photo="late.jpg")
    await done(Phone(server, tokens["submit"]).submit(waiting, incomplete=True))
    return tokens | {"deleted submission": deleted["id"]}


def dump(storage):
    if not storage.database:
        with closing(sqlite3.connect(storage.data_dir / "formrelay.db")) as connection:
            return "\n".join(connection.iterdump()) + "\n"
    program = shutil.which("pg_dump") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_dump"))
    sql = subprocess.check_output([program, "--inserts", "--no-owner", "--no-privileges", storage.database], text=True)
    # Comments, psql's commands and session settings differ between versions of PostgreSQL.
    kept = "".join(line for line in sql.splitlines(True) if not line.startswith(("--", "\\", "SET ")))
    return re.sub(r";\n+", ";\n", kept).lstrip()


async def write(storage, scratch, target):
    def save(name, document):
        lines = (f"{json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}" for key, value in document.items())
        (target / name).write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")

    target.mkdir(parents=True)
    with ftp_support.FtpReceiver(scratch) as ftp:
        async with Server(storage, public_url=PUBLIC_URL) as server, Receiver(server.clock) as receiver:
            tokens = await fill(server, receiver, ftp)
            async with Console(server) as console:
                await console.welcome()
                cookies = {each.key: each.value for each in console.session.cookie_jar}
            welcome = await welcome_path(server, "other@example.org")
            observed = {
                "now": server.clock.now(),
                "ports": {"http": receiver.port, "ftp": ftp.port},
                "tokens": tokens,
                "console": {"email": EMAIL, "password": PASSWORD, "cookies": cookies, "welcome": welcome},
                "shown": await observing.shown(server, tokens),
                "first attempt": next(observing.described(r) for r in receiver.requests if r.path == "/retrying"),
            }
            links = observing.links_in(observed["shown"], [each.body.decode() for each in receiver.requests])
            observed["links"] = await observing.open_links(server, links)
            await server.stop()

            (target / "database.sql").write_text(dump(storage), "utf-8")
            kept = [storage.data_dir / "key", *filter(Path.is_file, sorted((storage.data_dir / "files").rglob("*")))]
            save("folder.json", {str(path.relative_to(storage.data_dir)): path.read_bytes().decode() for path in kept})
            await back_up(storage, scratch.with_suffix(".zip"))
            with ZipFile(scratch.with_suffix(".zip")) as archive:
                save("backup.json", {name: archive.read(name).decode() for name in archive.namelist()})

            receiver.requests.clear()
            receiver.reply = observing.still_failing
            await server.start()
            observed["sent"] = await observing.continue_delivering(server, tokens, receiver, ftp)
            save("observed.json", observed)


if __name__ == "__main__":
    assert Path(formrelay.__file__).is_relative_to(CHECKOUT)
    fixture = Path(__file__).parent / "releases" / RELEASE
    with tempfile.TemporaryDirectory() as name, PostgresServer() as postgres:
        for kind, url in (("sqlite", None), ("postgres", postgres.new_database())):
            asyncio.run(write(StorageSettings(Path(name, kind), url), Path(name, f"{kind}-ftp"), fixture / kind))
