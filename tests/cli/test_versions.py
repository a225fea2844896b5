"""Previewing, renaming and downloading a form's versions."""

import json

from tests.support.api import VISITS

STATUS, NOTE, _ = VISITS["questions"]


async def test_a_version_is_previewed_published_with_a_rename_and_downloaded(cli, api, receiver, tmp_path):
    await api.add_destination(receiver.url, when="note OR photo")
    file = tmp_path / "second.json"
    file.write_text(json.dumps(VISITS | {"questions": [STATUS, NOTE | {"key": "remark"}]}))
    rows = [line.split()[:2] for line in (await cli.text("form", "add", file, "--dry-run")).splitlines()]
    assert rows[1:5] == [["added", "remark"], ["dropped", "note"], ["dropped", "photo"], ["affected", "destination"]]
    assert "drops photo," in await cli.failure("form", "add", file, "--renamed", "note=remark")
    published = await cli.json("form", "edit", "visits", file, "--renamed", "note=remark", "--confirm")
    assert (published["version"], published["questions"][1]["id"]) == (2, 2)
    await cli.text("form", "download", "visits", tmp_path / "saved", "--version", 1)
    assert json.loads((tmp_path / "saved" / "visits-v1.json").read_text()) == VISITS
    file.write_text("changed since")
    assert "exists" in await cli.failure("form", "download", "visits", tmp_path)
