"""Finding submissions by their time through the API and the command line, and refusing unknown parameters."""

import pytest

from formrelay.web.application import all_routes
from tests.cli.commands import OwnerAtTerminal

LIST = "/api/forms/visits/submissions"


@pytest.mark.only_on("sqlite", "postgres")
async def test_a_period_starts_at_since_and_ends_before_until(server, api):
    for day in (3, 1, 2, 4):
        await api.post(LIST, {"answers": {}, "key": str(day), "submitted_at": f"2026-03-0{day}"})

    def keys(items):
        return [each["key"] for each in items]

    assert keys(await api.items(LIST, since="2026-03-02", until="2026-03-04")) == ["3", "2"]
    assert keys((await api.send("GET", f"{LIST}?until=2026-03-02T03:00:00+03:00")).json["items"]) == ["1"]
    cli = OwnerAtTerminal(server.url, api.token)
    assert keys(await cli.items("submission", "list", "visits", "--since", "2026-03-03")) == ["3", "4"]
    assert 'until: "03/04/2026" is not' in await cli.failure("submission", "list", "visits", "--until", "03/04/2026")


async def test_every_route_refuses_an_unknown_parameter(server, api):
    routes = [route for route in all_routes().routes if route.path.startswith("/api/")]
    assert len(routes) > 30
    for route in routes:
        path = "/".join("1" if part.startswith("{") else part for part in route.path.split("/"))
        for method in route.methods - {"OPTIONS"}:
            reply = await api.send(method, f"{path}?colour=red")
            assert (reply.status, 'no query parameter "colour"' in reply.detail) == (422, True), (method, path)
    assert 'Did you mean "since"?' in (await api.send("GET", f"{LIST}?sinse=2026-03-02")).detail
    assert (await server.api().send("GET", f"{LIST}?colour=red")).status == 401


async def test_what_clients_add_by_themselves_is_accepted(api):
    for path in (f"{LIST}?_=1700000000&colour=", "/api/schemas?limit=1000", "/health?probe=1"):
        assert (await api.send("GET", path)).status == 200, path
    assert (await api.send("POST", f"{LIST}?deviceID=collect:1", {"answers": {}})).status == 201
