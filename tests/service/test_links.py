"""Links to files and reports: what they show, and when they end."""

import base64

import pytest

PHOTO = {"name": "roof.txt", "type": "text/plain", "base64": base64.b64encode(b"first").decode()}


@pytest.fixture
async def destination(api, receiver):
    return await api.add_destination(receiver.url, data="simple", rbr_link=True, when="status.unsafe")


def links_in(request):
    respondent = request.json["Respondent"]
    return [request.json["Answers"]["photo"][0]["url"], respondent["rbrLink"], respondent["rbrPdfLink"]]


async def opened(api, links):
    return [await api.using(None).send("GET", link) for link in links]


async def test_a_link_needs_no_sign_in_and_shows_its_own_revision(api, receiver, destination):
    visit = await api.submit(status="unsafe", note="as it was", photo=PHOTO)
    await api.edit(visit, note="as it is", photo=PHOTO | {"base64": base64.b64encode(b"second").decode()})
    created, modified = await receiver.wait_for(2)
    file, page, pdf = await opened(api, links_in(created))
    assert (file.body, file.headers["content-disposition"].split(";")[0]) == (b"first", "attachment")
    assert (b"as it was" in page.body, b"as it is" in page.body) == (True, False)
    assert pdf.body.startswith(b"%PDF")
    assert (await opened(api, links_in(modified)[:1]))[0].body == b"second"


async def test_a_link_that_is_changed_opens_nothing(api, receiver, destination):
    await api.edit(await api.submit(status="unsafe", photo=PHOTO), note="x")
    await api.submit(status="unsafe", photo=PHOTO)
    file, page, _ = links_in((await receiver.wait_for(3))[0])
    changed = [page.replace("/1-1-1-", claim) for claim in ("/0-1-1-", "/1-2-1-", "/1-1-2-")]
    changed.append(file.partition("/files/")[0] + "/report")
    assert [reply.status for reply in await opened(api, changed)] == [404] * 4


@pytest.mark.parametrize("ending", ["revoked", "destination removed", "deleted", "unmatched", "matched again"])
async def test_links_end(api, receiver, destination, ending):
    visit = await api.submit(status="unsafe", photo=PHOTO)
    links = links_in((await receiver.wait_for(1))[0])
    assert (await opened(api, links[:1]))[0].status == 200
    match ending:
        case "revoked":
            await api.post(f"/api/destinations/{destination['id']}/revoke-links")
        case "destination removed":
            await api.delete(f"/api/destinations/{destination['id']}")
        case "deleted":
            await api.delete(f"/api/submissions/{visit['id']}")
        case _:
            await api.edit(visit, status="safe")
            if ending == "matched again":
                await api.edit(visit, status="unsafe")
                assert (await opened(api, links_in((await receiver.wait_for(3))[2])[:1]))[0].status == 200
    assert [reply.status for reply in await opened(api, links)] == [404] * 3


async def test_the_links_of_a_test_send_end_too_when_the_submission_stops_matching(api, receiver):
    visit = await api.submit(status="unsafe", photo=PHOTO)
    added = await api.add_destination(receiver.url, data="simple", rbr_link=True, when="status.unsafe")
    await api.post(f"/api/destinations/{added['id']}/test", {"submission": visit["id"]})
    links = links_in(receiver.requests[0])
    assert (await opened(api, links[:1]))[0].status == 200
    await api.edit(visit, status="safe")
    assert [reply.status for reply in await opened(api, links)] == [404] * 3


async def test_no_answer_outside_only_reaches_the_destination_by_label_or_report(api, receiver):
    await api.publish(label="{note} {status}")
    await api.add_destination(receiver.url, only=["status"], rbr_link=True, data="full")
    await api.submit(status="unsafe", note="private", photo=PHOTO)
    [request] = await receiver.wait_for(1)
    [page] = await opened(api, [request.json["Respondent"]["rbrLink"]])
    for shown in (request.body, page.body):
        assert (b"unsafe" in shown, b"private" in shown, b"roof.txt" in shown) == (True, False, False)
