"""The example form and submission, through a running server."""

import csv
import json
import re

import pytest
from jsonschema import Draft202012Validator
from lxml import etree
from standardwebhooks import Webhook, WebhookVerificationError

from tests.support.payloads import every_example, exactly
from tests.support.samples import EXAMPLES


@pytest.fixture
async def api(server):
    owner = await server.new_owner("owner@example.org")
    await owner.publish_example()
    return owner


@every_example
async def test_the_receiver_gets_the_example_payload_signed_valid_and_with_a_working_link(api, receiver, path):
    kind, (data, version) = path.suffix[1:], path.stem.split("-v")
    destination = await api.add_destination(
        receiver.url, "site-inspection", format=kind, data=data, version=int(version)
    )
    submission = await api.submit_example()
    [request] = await receiver.wait_for(1)

    link = re.search(rb'http://127[^"<]+', request.body)[0]
    plain = request.body.replace(link, b"https://relay.example/link")
    plain = plain.replace(submission["id"].encode(), b"00000000-0000-0000-0000-000000000000")
    assert exactly(plain, kind) == exactly(path.read_bytes(), kind)
    assert (request.method, request.headers["content-type"]) == ("POST", f"application/{kind}")
    assert (await api.using(None).send("GET", link.decode())).body == b"roof leaks\n"

    Webhook(destination["secret"]).verify(request.body, dict(request.headers), json_parse=False)
    with pytest.raises(WebhookVerificationError):
        Webhook(destination["secret"]).verify(plain, dict(request.headers), json_parse=False)

    schema = await api.using(None).send("GET", f"/api/schemas/payload-v{version}.{'xsd' if kind == 'xml' else 'json'}")
    if kind == "xml":
        etree.XMLSchema(etree.fromstring(schema.body)).assertValid(etree.fromstring(request.body))
    else:
        Draft202012Validator(schema.json).validate(request.json)


async def test_every_example_condition_decides_whether_its_destination_is_sent_the_submission(server, api, receiver):
    lines = (EXAMPLES / "conditions.tsv").read_text("utf-8").splitlines()
    expected = dict(list(csv.reader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))[1:])
    statuses = {}
    for number, condition in enumerate(expected):
        document = {"url": f"{receiver.url}/{number}", "when": condition}
        statuses[condition] = (await api.send("POST", "/api/forms/site-inspection/destinations", document)).status
    await api.submit_example()
    await server.until_idle()

    reached = {request.path for request in receiver.requests}
    results = {
        condition: {201: json.dumps(f"/{number}" in reached), 422: "refused"}[statuses[condition]]
        for number, condition in enumerate(expected)
    }
    assert results == expected


async def test_the_api_shows_the_answers_in_the_simple_shape_with_numbers_as_written(api):
    submission = await api.submit_example()
    reply = await api.send("GET", f"/api/submissions/{submission['id']}")
    expected = json.loads((EXAMPLES / "payloads/simple-v2.json").read_bytes())["Answers"]
    expected["evidence"][0]["url"] = reply.json["answers"]["evidence"][0]["url"]
    assert reply.json["answers"] == expected
    assert b'"temp":31.50' in reply.body
    assert (reply.json["submitted_at"], reply.json["by"]) == ("2026-03-02T08:15:00.000Z", "tablet-7")


async def test_the_payload_route_gives_what_a_sender_gets(api):
    submission = await api.submit_example()
    reply = await api.send("GET", f"/api/submissions/{submission['id']}/payload?format=xml&data=full&version=1")
    assert reply.headers["content-type"].startswith("application/xml")
    root = etree.fromstring(reply.body)
    assert (root.findtext("Version"), len(root.findall(".//Field"))) == ("1", 43)
