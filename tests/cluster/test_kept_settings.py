"""A node keeps forms and destinations in memory. What another node changes holds for it at once all the same."""

import pytest

from tests.support.api import VISITS
from tests.support.server import Server


@pytest.fixture
async def elsewhere(server, storage, api, receiver):
    """The owner on another node, once `server` has used the form and its destination."""
    await api.add_destination(f"{receiver.url}/old")
    await api.submit("a")
    await server.until_idle()
    async with Server(storage, server.clock) as other:
        yield other.api(api.token)


async def test_a_changed_and_an_added_destination(server, api, receiver, elsewhere):
    await elsewhere.patch("/api/destinations/1", {"when": "status = 'unsafe'"})
    await elsewhere.add_destination(f"{receiver.url}/new")
    await api.submit("b", status="safe")
    await server.until_idle()
    assert [each["destination"] for each in await api.items("/api/deliveries")] == [1, 2]


async def test_a_new_version(api, elsewhere):
    await elsewhere.publish(questions=[*VISITS["questions"], {"key": "more", "type": "SINGLE_LINE", "text": "More"}])
    stored = await api.get(f"/api/submissions/{(await api.submit('b', more='x'))['id']}")
    assert (stored["form_version"], stored["answers"]) == (2, {"more": "x"})


async def test_a_removed_form_whose_key_is_used_again(api, elsewhere):
    await elsewhere.delete("/api/forms/visits?erase=true")
    assert (await api.send("POST", "/api/forms/visits/submissions", {"answers": {}})).status == 404
    await elsewhere.publish()
    await api.submit("b")
    assert [each["key"] for each in await api.items("/api/forms/2/submissions")] == ["b"]


async def test_a_revoked_token(api, elsewhere):
    phone = await api.new_token("submit")
    await phone.submit("b")
    await elsewhere.delete("/api/tokens/2")
    assert (await phone.send("POST", "/api/forms/visits/submissions", {"answers": {}})).status == 401
