import json

import pytest

from tests.field_tools.phone import WELLS, Phone
from tests.support.api import multipart
from tests.support.kobo import TOKEN
from tests.support.process import formrelay


@pytest.fixture
async def phone(server, api, receiver):
    """It can reach the form `wells`, whose submissions go to `receiver`."""
    await api.post("/api/forms", data=multipart(("file", "wells.xlsx", WELLS)))
    await api.add_destination(receiver.url, "wells", data="simple")
    return Phone(server, (await api.new_token("submit")).token)


@pytest.fixture
def delivered(server, receiver):
    async def documents():
        await server.until_idle()
        return [request.json for request in receiver.requests]

    return documents


@pytest.fixture
def run(server, api):
    """Runs the command with --json. The result has the decoded output as `json`."""

    async def command(*arguments, **variables):
        given = {"FORMRELAY_URL": server.url, "FORMRELAY_TOKEN": api.token, "KOBO_TOKEN": TOKEN} | variables
        finished = await formrelay(*arguments, "--json", **given)
        assert "Traceback" not in finished.err, finished.err
        finished.json = json.loads(finished.out) if finished.out else {}
        finished.counts = tuple(finished.json.get(name) for name in ("new", "changed", "known", "refused"))
        return finished

    return command
