import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from sqlalchemy import select

from formrelay.destinations.files.folder_name import folder_name
from formrelay.destinations.files.settings import FileSettings
from formrelay.destinations.interface import Message
from formrelay.forms.model import Form, Question
from formrelay.store import schema
from formrelay.store.backup import back_up, restore
from formrelay.store.engine.transaction import Statement
from tests.destinations.files.conftest import BY_VILLAGE, HOMES, only_with, picture
from tests.support.api import multipart
from tests.support.file_servers import revision_in
from tests.support.ftp import UPLOAD_ONLY, FtpReceiver
from tests.support.payloads import NamedLinks, example
from tests.support.server import Server


async def add_mirror(api, remote, **fields):
    return await api.add_destination(form="homes", **remote.fields() | {"mirror": True, "folder": BY_VILLAGE} | fields)


async def submit(server, api, village="Kisumu", household="Otieno", **answers):
    submission = await api.submit(None, "homes", village=village, household=household, **answers)
    await server.until_idle()
    return submission


async def edit(server, api, submission, **answers):
    await api.edit(submission, **answers)
    await server.until_idle()


async def delete(server, api, submission):
    await api.delete(f"/api/submissions/{submission['id']}")
    await server.until_idle()


async def notes(server):
    return await server.service.store.database.read(lambda tx: tx.values(Statement(select(schema.notes.c.content))))


def photos(remote):
    return {path: content for path, content in remote.files().items() if not path.endswith("/submission.json")}


async def test_a_folder_follows_edits_a_move_and_a_deletion_and_leaves_what_others_put_there(server, api, remote):
    await add_mirror(api, remote)
    remote.add_folder("Made before")
    members = [{}, {"face": [picture(b"left", "a.png"), picture(b"right")]}]
    home = await submit(server, api, "Kisumu", "Ó & Co+ 100%", photo=picture(b"roof"), members=members)
    own = "Kisumu/Ó & Co+ 100%-1"
    names = {"photo.jpg": b"roof", "members-2-face-1.png": b"left", "members-2-face-2.jpg": b"right"}
    assert photos(remote) == {f"{own}/{name}": content for name, content in names.items()}
    response = json.loads(remote.files()[f"{own}/submission.json"])["Response"]
    assert [field["Value"] for each in response[2:] for field in each["Fields"]] == list(names)

    remote.put(f"{own}/photo.jpg", b"not uploaded again")
    remote.put(f"{own}/theirs.txt", b"theirs")
    await edit(server, api, home, members=[{"face": picture(b"new")}])
    theirs = {f"{own}/theirs.txt": b"theirs"}
    assert photos(remote) == theirs | {f"{own}/photo.jpg": b"not uploaded again", f"{own}/members-1-face.jpg": b"new"}

    for village in ("Made before", "Siaya"):
        await edit(server, api, home, village=village, household="A", members=None)
        assert photos(remote) == theirs | {f"{village}/A-1/photo.jpg": b"roof"}
    assert revision_in(remote.files()["Siaya/A-1/submission.json"]) == 4

    neighbour = await submit(server, api, "Siaya")
    await delete(server, api, home)
    assert remote.files().keys() == theirs.keys() | {"Siaya/Otieno-2/submission.json"}
    await delete(server, api, neighbour)
    assert remote.files() == theirs
    assert remote.folders() in (None, {"Made before", "Kisumu", own})
    assert {each["state"] for each in await api.items("/api/deliveries")} == {"delivered"}


async def test_a_test_with_a_real_submission_leaves_its_folder_as_it_is(server, api, remote):
    await add_mirror(api, remote, folder=None, format="xml")
    home = await submit(server, api, photo=picture(b"roof"))
    before = remote.files(), remote.folders()
    assert before[0].keys() == {"1-1/photo.jpg", "1-1/submission.xml"}
    assert (await api.post("/api/destinations/1/test", {"submission": home["id"]}))["delivered"]
    assert (remote.files(), remote.folders()) == before


@only_with("ftp")
async def test_the_payload_is_written_last_and_a_name_that_differs_only_in_case_is_removed_first(server, api, remote):
    await add_mirror(api, remote, rename=False, folder="{{ answers.village }}")
    home = await submit(server, api, "kisumu", photo=picture(b"roof"))
    remote.server.commands.clear()
    await edit(server, api, home, village="Kisumu")
    assert [line for line in remote.server.commands if line.startswith(("STOR", "DELE"))] == [
        "DELE in/kisumu-1/submission.json",
        "DELE in/kisumu-1/photo.jpg",
        "STOR in/Kisumu-1/photo.jpg",
        "STOR in/Kisumu-1/submission.json",
    ]


@only_with("s3")
async def test_new_settings_move_the_folder_and_sending_again_repairs_it(server, api, remote):
    await add_mirror(api, remote)
    await submit(server, api, photo=picture(b"roof"))
    await api.patch("/api/destinations/1", {"folder": "{{ form.key }}", "format": "xml"})
    for again in (False, True):
        await api.post("/api/destinations/1/backfill", {"all": again})
        await server.until_idle()
        assert remote.files().keys() == {"homes-1/photo.jpg", "homes-1/submission.xml"}
        assert remote.files()["homes-1/photo.jpg"] == b"roof"
        remote.put("homes-1/photo.jpg", b"damaged")


@only_with("ftp")
async def test_after_a_change_of_url_nothing_is_removed_from_either_place_that_was_put_in_the_other(
    server, api, remote
):
    url = (await add_mirror(api, remote, folder=None))["url"]
    home = await submit(server, api, photo=picture(b"roof"))
    remote.add_folder("other")
    remote.add_folder("other/1-1")
    remote.put("other/1-1/photo.jpg", b"theirs")
    await api.patch("/api/destinations/1", {"url": f"{url}/other"})
    await edit(server, api, home, photo=None)
    assert photos(remote) == {"1-1/photo.jpg": b"roof", "other/1-1/photo.jpg": b"theirs"}
    await api.patch("/api/destinations/1", {"url": f"{url}/"})
    await delete(server, api, home)
    assert remote.files().keys() == {"other/1-1/photo.jpg", "other/1-1/submission.json"}


@only_with("s3")
@pytest.mark.parametrize("database_kind", ["sqlite", "postgres"])
async def test_noted_paths_are_encrypted_and_erased_with_the_submission_the_destination_or_the_type(
    server, api, remote, receiver
):
    for number in range(3):
        await add_mirror(api, remote, folder=f"{number}{BY_VILLAGE}")
    first = await submit(server, api)
    await submit(server, api)
    assert len(await notes(server)) == 6 and not [each for each in await notes(server) if b"Kisumu" in each]
    await api.patch("/api/destinations/3", {"mirror": False, "folder": None})
    await delete(server, api, first)
    assert len(await notes(server)) == 3
    await api.delete("/api/destinations/1")
    await api.patch(
        "/api/destinations/2", dict.fromkeys(["mirror", "folder", "endpoint", "auth"]) | {"url": receiver.url}
    )
    assert len(await notes(server)) == 1
    await api.delete("/api/forms/homes?erase=true")
    assert await notes(server) == []


@only_with("sftp")
async def test_a_restore_keeps_the_paths_but_trusts_no_file(server, api, remote, storage, new_storage, tmp_path):
    await add_mirror(api, remote)
    edited, deleted = [await submit(server, api, photo=picture(b"roof")) for _ in range(2)]
    await back_up(storage, tmp_path / "backup")
    await edit(server, api, edited, photo=picture(b"after the backup"))
    await restore(target := new_storage(), tmp_path / "backup")
    async with Server(target) as restored:
        await edit(restored, restored.api(api.token), edited, members=[{}])
        await delete(restored, restored.api(api.token), deleted)
    assert photos(remote) == {"Kisumu/Otieno-1/photo.jpg": b"roof"} and len(remote.files()) == 2


@only_with("ftp")
async def test_a_folder_keeps_its_name_when_its_question_is_renamed(server, api, remote):
    await add_mirror(api, remote)
    questions = [{"key": "place", "type": "SINGLE_LINE", "text": "Place"}, *HOMES["questions"][1:]]
    second = json.dumps(HOMES | {"questions": questions}).encode()
    await api.post("/api/forms", data=multipart(("file", "homes.json", second), renamed="village=place"))
    await api.submit(None, "homes", place="Kisumu")
    await server.until_idle()
    assert remote.files().keys() == {"Kisumu/_-1/submission.json"}


@only_with("ftp")
async def test_an_ftp_account_that_cannot_delete_fails_the_test_and_the_deletion(server, api, remote, tmp_path):
    with FtpReceiver(tmp_path / "ftp", permissions=UPLOAD_ONLY + "m") as limited:
        await add_mirror(api, remote, **remote.fields(limited.port), rename=False)
        await delete(server, api, await submit(server, api))
        assert "refused to delete" in (await api.post("/api/destinations/1/test"))["error"]
    states = {each["event"]: each["state"] for each in await api.items("/api/deliveries")}
    assert states == {"created": "delivered", "deleted": "failed"}


@only_with("ftp")
@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"mirror": False}, "folder: only a mirror has folders"),
        ({"folder": "{{ answers.vilage }}"}, "folder: line 1"),
        ({"folder": "../{{ answers.village }}"}, "folder: it cannot leave"),
    ],
)
async def test_a_bad_folder_is_refused(api, remote, fields, words):
    document = remote.fields() | {"mirror": True, "folder": BY_VILLAGE} | fields
    refused = await api.send("POST", "/api/forms/homes/destinations", document)
    assert refused.status == 422 and words in refused.detail


_ANSWERS = st.none() | st.text(min_size=1) | st.text("./\\ ~\n\0%2Ff", min_size=1) | st.text("é/", min_size=150)


@given(
    st.sampled_from(
        [
            ("{{ answers.a }}", 1),
            ("/{{ answers.a }}//{{ answers.b }}/", 2),
            (".{{ answers.a }}/{{ answers.a }}{{ answers.b }}/x", 3),
            ("{{ answers.a ~ '/' ~ answers.b }}/{{ answers.b | safe | trim }}", 2),
        ]
    ),
    _ANSWERS,
    _ANSWERS,
)
def test_no_answer_changes_the_level_of_a_folder(template, a, b):
    source, levels = template
    form = Form("form", "Form", tuple(Question(key, "SINGLE_LINE", key) for key in "ab"))
    answers = {key: answer for key, answer in {"a": a, "b": b}.items() if answer}
    revision = replace(example(form=form, answers=answers), respondent_id=7)
    settings = FileSettings(url="ftp://example.org", mirror=True, folder=source)
    names = folder_name(Message("id", "created", revision, settings, None, NamedLinks())).split("/")
    assert len(names) == levels and names[-1].endswith("-7")
    assert all(name.strip(". ") == name != "" and len(name.encode()) < 255 for name in names)
    assert not set("".join(names)) & set("\\\r\n\0")


async def test_the_preview_of_a_deletion_does_not_read_as_removing_the_whole_folder(console):
    opened = await console.get("/forms/1/destinations/new?start=ftp")
    typed = {"url": "ftp://desk:secret@127.0.0.1/in", "folder": BY_VILLAGE, "preview": "yes"}
    assert "REMOVE FROM ftp://127.0.0.1/in" in (await console.submit(opened, "destination", **typed)).text
