"""The OpenAPI description."""

import re

from jsonschema import Draft202012Validator

from formrelay.destinations.documents import FIELDS
from formrelay.forms.submission import Edit, Submission
from formrelay.web.application import all_routes
from tests.support.api import VISITS


async def test_every_route_of_the_api_is_described(server):
    document = await server.api().get("/api/openapi.json")
    served = {
        (re.sub(r":\w+}", "}", route.path), method.lower())
        for route in all_routes().routes
        for method in route.methods - {"OPTIONS"}
        if route.path.startswith("/api/")
    }
    described = {
        (path, method): each for path, methods in document["paths"].items() for method, each in methods.items()
    }
    assert served - described.keys() == set()
    assert [key for key, operation in described.items() if not operation.get("description")] == []


async def test_the_described_bodies_are_those_that_are_read_and_sent(api, receiver):
    components = (await api.get("/api/openapi.json"))["components"]
    for name, fields in (
        ("DestinationFields", FIELDS),
        ("NewSubmission", Submission.__struct_fields__),
        ("Edit", Edit.__struct_fields__),
    ):
        assert set(components["schemas"][name]["properties"]) == set(fields)
    destination = await api.add_destination(receiver.url, auth={"bearer": "x"}, headers={"X-Key": "y"})
    submission = await api.get(f"/api/submissions/{(await api.submit(note='x'))['id']}")
    for name, body in (("NewForm", VISITS), ("NewDestination", destination), ("Submission", submission)):
        Draft202012Validator({"$ref": f"#/components/schemas/{name}", "components": components}).validate(body)
