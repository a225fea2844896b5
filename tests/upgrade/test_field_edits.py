"""Submissions that a release stored take edits from the field as new ones do."""

import sqlite3
from contextlib import closing

from tests.field_tools.phone import Phone, instance
from tests.support.clock import ManualClock
from tests.support.server import Server
from tests.upgrade.fixture import Fixture

WELLS = "/api/forms/wells/submissions"


async def test_corrections_stand_and_a_stored_edit_awaits_its_predecessor(new_storage):
    storage, fixture = new_storage("sqlite"), Fixture("a2788d5", "sqlite")
    fixture.install(storage)
    with closing(sqlite3.connect(storage.data_dir / "formrelay.db")) as database, database:
        database.execute("UPDATE queues SET paused = true")  # their receivers are not running
        database.execute(
            "UPDATE revisions SET original = ? "
            "WHERE submission_id IN (SELECT id FROM submissions WHERE key = 'uuid:3')",
            [instance("uuid:3", "uuid:late", name="In pieces", photo="late.jpg")],
        )
    async with Server(storage, ManualClock()) as server:
        api = server.api(fixture.observed["tokens"]["admin"])
        before = {each["key"]: each for each in await api.items(WELLS)}
        await api.edit(before["uuid:1"], name="Corrected", photo=None)
        await api.edit(before["7"], name=None)

        phone = Phone(server, api.token)
        await phone.submit(instance("uuid:4", "uuid:2", name="Deep well", photo="well.jpg", village="v2", depth=41))
        await phone.submit(instance("uuid:late", name="Older", photo="late.jpg"), {"late.jpg": b"22"})
        record = {"_id": 7, "meta/instanceID": "uuid:k", "name": "From Kobo"}
        assert (await api.post(f"{WELLS}?from=kobo", record))["revision"] == 2
        await api.post(f"{WELLS}?from=kobo", record | {"depth": "5"})

        after = {each["key"]: each["answers"] for each in await api.items(WELLS)}
        assert after.keys() == before.keys()
        assert (after["uuid:1"], after["7"]) == ({"name": "Corrected", "village": "v2", "depth": 41}, {"depth": 5})
        assert (after["uuid:3"]["name"], after["uuid:3"]["photo"][0]["size"]) == ("In pieces", 2)
