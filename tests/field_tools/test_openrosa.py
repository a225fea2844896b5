"""The exchanges between ODK Collect and its server."""

import pytest

from formrelay.base.clock import MINUTE
from formrelay.base.limits import Limits
from tests.field_tools.phone import WELLS, Phone, instance, message
from tests.support.api import multipart
from tests.support.field_forms import xlsform

VILLAGES = b"name,label\nahero,Ahero\n"
TOUR = xlsform("type|name|label\nselect_one_from_file villages.csv|village|Village")


async def publish(api, *files):
    return await api.send("POST", "/api/forms", data=multipart(*(("file", *file) for file in files)))


async def test_a_phone_lists_and_downloads_only_the_forms_that_it_can_fill_in(phone):
    [form] = await phone.forms()
    assert (form["formID"], form["name"], form["version"]) == ("wells", "Wells", "7")
    assert "manifestUrl" not in form
    xform = await phone.download(form)
    assert b'id="wells"' in xform
    assert b"elsewhere.example.org" not in xform


async def test_media_are_listed_with_their_hashes_and_a_listed_version_stays_the_same(api, phone):
    await publish(api, ("tour.xlsx", TOUR), ("villages.csv", VILLAGES), ("map #1.png", b"png"))
    form = (await phone.forms())[1]
    await publish(api, ("tour.xlsx", TOUR), ("villages.csv", VILLAGES + b"awasi,Awasi\n"))
    media = {each["filename"]: await phone.download(each) for each in await phone.manifest(form)}
    assert media == {"villages.csv": VILLAGES, "map #1.png": b"png"}
    newest = await phone.manifest((await phone.forms())[1])
    assert b"Awasi" in await phone.download(newest[0])


async def test_the_form_need_not_be_the_first_file(api):
    reply = await publish(api, ("villages.csv", VILLAGES), ("list.xml", b"<root/>"), ("tour.xlsx", TOUR))
    assert (reply.json["key"], reply.json["questions"][0]["type"]) == ("tour", "PICK_ONE")


@pytest.mark.parametrize(
    ("more", "words"),
    [([("a/map.png", b"1"), ("b/map.png", b"2")], 'called "map.png"'), ([("wells.xlsx", WELLS)], "both forms")],
)
async def test_files_that_cannot_be_told_apart_are_refused(api, more, words):
    reply = await publish(api, ("tour.xlsx", TOUR), *more)
    assert reply.status == 422
    assert words in reply.detail


async def test_a_token_reaches_only_its_own_owner_and_form(server, api, phone):
    await publish(api, ("tour.xlsx", TOUR))
    wells, _ = await phone.forms()
    tied = Phone(server, (await api.new_token("submit", "tour")).token)
    stranger = Phone(server, (await (await server.new_owner("other@example.org")).new_token("submit")).token)
    assert [form["formID"] for form in await tied.forms()] == ["tour"]
    assert await stranger.forms() == []
    for other, status in ((tied, 403), (stranger, 404)):
        assert (await other.send("GET", wells["downloadUrl"].removeprefix(phone.url))).status == status
        assert (await other.post(instance())).status == status


async def test_the_list_can_be_narrowed_to_one_form(phone):
    assert b"<xform>" in (await phone.send("GET", "/formList?formID=wells")).body
    assert b"<xform>" not in (await phone.send("GET", "/formList?formID=other")).body


async def test_head_offers_a_piece_size_that_the_server_takes(server, phone):
    await server.restart(limits=Limits(request_bytes=100_000))
    reply = await phone.send("HEAD", "/submission?deviceID=collect%3Aabc")
    assert (reply.status, reply.headers["X-OpenRosa-Version"]) == (204, "1.0")
    xml = instance(photo="a.jpg")
    await phone.submit(xml, {"a.jpg": bytes(int(reply.headers["X-OpenRosa-Accept-Content-Length"]) - len(xml))})


async def test_a_chunked_submission_and_its_repeat_both_get_201_and_one_delivery(phone, delivered):
    assert "Received" in await phone.submit(instance(name="North"), chunked=True)
    assert "before" in await phone.submit(instance(name="North"))
    assert [each["Answers"] for each in await delivered()] == [{"name": "North"}]


async def test_bare_xml_is_taken_too(phone, delivered):
    assert (await phone.send("POST", "/submission", data=instance(name="North"))).status == 201
    assert len(await delivered()) == 1


async def test_every_failure_is_a_message_that_the_phone_can_show(server, api, phone):
    await phone.submit(instance(name="North"))
    reader = Phone(server, (await api.new_token("read")).token)
    for reply, status, words in [
        (await Phone(server, "frt_wrong").send("GET", "/formList"), 401, "no longer valid"),
        (await reader.post(instance()), 403, "cannot submit"),
        (await phone.send("GET", "/formList/formList"), 404, "/odk/TOKEN"),
        (await phone.send("GET", "/forms/2/9/form.xml"), 404, "no version 9"),
        (await phone.send("GET", f"/forms/{10**30}/1/manifest"), 422, "form"),
        (await phone.send("PUT", "/submission"), 405, "/odk/TOKEN"),
        (await phone.post(instance(form="a&lt;b")), 404, 'no form "a<b"'),
        (await phone.post(instance(name="South")), 409, "other content"),
        (await phone.post(b"<data"), 422, "not well-formed"),
        (await phone.post(instance(name="x" * 6_000_000)), 413, "limit"),
    ]:
        assert reply.status == status
        assert words in message(reply)


async def test_a_token_that_is_over_its_rate_is_told_to_wait(server, phone):
    await server.restart(limits=Limits(submissions_per_minute=1))
    await phone.submit(instance("uuid:1"))
    reply = await phone.post(instance("uuid:2"))
    assert (reply.status, reply.headers["Retry-After"]) == (429, "60")
    assert "again shortly" in message(reply)
    await server.advance(MINUTE)
    await phone.submit(instance("uuid:2"))
