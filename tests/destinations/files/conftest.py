import base64

import pytest

from tests.support.file_servers import KINDS, file_server

HOMES = {
    "key": "homes",
    "name": "Homes",
    "questions": [
        {"key": "village", "type": "SINGLE_LINE", "text": "Village"},
        {"key": "household", "type": "SINGLE_LINE", "text": "Household"},
        {"key": "photo", "type": "FILE_UPLOAD", "text": "Photo"},
        {
            "key": "members",
            "type": "REPEAT",
            "text": "Members",
            "questions": [{"key": "face", "type": "FILE_UPLOAD", "text": "Face"}],
        },
    ],
}
BY_VILLAGE = "{{ answers.village }}/{{ answers.household }}"


def picture(content, name="IMG 1.jpg"):
    return {"name": name, "base64": base64.b64encode(content).decode()}


@pytest.fixture(params=KINDS)
def remote(request, tmp_path):
    with file_server(request.param, tmp_path, request) as running:
        yield running


@pytest.fixture
async def api(server):
    owner = await server.new_owner("owner@example.org")
    await owner.publish(HOMES)
    return owner


def only_with(*kinds):
    return pytest.mark.parametrize("remote", kinds, indirect=True)
