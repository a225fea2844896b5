import pytest

from formrelay.base.clock import MINUTE
from formrelay.destinations.types.s3 import TYPE, S3Settings
from tests.destinations.files.conftest import picture
from tests.support.file_servers import file_server
from tests.support.s3 import ACCESS_KEY, SECRET

AUTH = {"username": ACCESS_KEY, "password": SECRET}


@pytest.fixture
def remote(tmp_path, request):
    with file_server("s3", tmp_path, request) as running:
        yield running


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"auth": AUTH | {"password": "wrong"}}, "auth.password"),
        ({"url": "s3://missing"}, "the bucket's name"),
        ({"region": "eu-west-1"}, "Check the region"),
    ],
)
async def test_a_wrong_setting_is_named_and_retried_until_it_is_fixed(server, api, remote, changes, words):
    await api.add_destination(form="homes", **remote.fields() | changes)
    assert words in (await api.post("/api/destinations/1/test"))["error"]
    await api.submit(None, "homes")
    await server.advance(MINUTE)
    await api.patch("/api/destinations/1", remote.fields() | {"region": None})
    await server.advance(5 * MINUTE)
    assert remote.files().keys() == {"1-1-r1.json"}


async def test_a_path_that_is_too_long_fails_alone_and_can_still_be_deleted(server, api, remote):
    await api.add_destination(form="homes", **remote.fields(), mirror=True, folder="{{ answers.village }}/" * 6)
    long, _ = [await api.submit(None, "homes", village=village) for village in ("x" * 200, "a")]
    await server.until_idle()
    assert [each["submission"] for each in await api.items("/api/deliveries", state="failed")] == [long["id"]]
    await api.delete(f"/api/submissions/{long['id']}")
    await server.until_idle()
    assert remote.files().keys() == {"a/a/a/a/a/a-2/submission.json"}
    assert await api.items("/api/deliveries", state="pending") == []


async def test_nothing_of_the_servers_own_credentials_is_sent(server, api, receiver, monkeypatch):
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN", "REGION"):
        monkeypatch.setenv(f"AWS_{name}", "operators")
    await api.add_destination("s3://bucket/a b", "homes", endpoint=receiver.url, auth=AUTH, mirror=True)
    await api.submit(None, "homes", photo=picture(b"<script>", "page.html"))
    await server.until_idle()
    photo, payload = receiver.requests
    assert photo.path == "/bucket/a b/1-1/photo.html" and "operators" not in str(photo.headers)
    assert [each.headers["Content-Type"] for each in (photo, payload)] == [
        "application/octet-stream",
        "application/json",
    ]


async def test_each_endpoint_has_its_own_queue_and_obeys_the_address_rule(api):
    endpoints = [None, "a.example.org", "https://A.example.org:443/", "https://b.example.org"]
    added = [await api.add_destination("s3://bucket/in", "homes", endpoint=each, auth=AUTH) for each in endpoints]
    assert [each["queue"] for each in added] == [1, 2, 2, 3]
    assert (await api.patch("/api/destinations/1", {"endpoint": endpoints[3]}))["queue"] == 3
    refused = await api.send("PATCH", "/api/destinations/1", {"endpoint": "http://127.0.0.2:9000"})
    assert refused.status == 422 and "--allow 127.0.0.2:9000" in refused.detail


@pytest.mark.parametrize(
    "changes",
    [
        {"url": "s3://bucket:9000"},
        {"url": "s3://bucket/../other"},
        {"endpoint": "ftp://example.org"},
        {"endpoint": "https://key:secret@example.org"},
        {"region": "example.org/"},
        {"auth": None},
    ],
)
async def test_a_bad_setting_is_named_when_saving(api, changes):
    refused = await api.send("POST", "/api/forms/homes/destinations", {"url": "s3://bucket", "auth": AUTH} | changes)
    assert refused.status == 422 and refused.detail.startswith(f"{next(iter(changes))}:")


def test_amazons_address_follows_the_bucket_and_region():
    assert [TYPE.address(S3Settings(url=f"s3://{name}/in", region="eu-west-1")) for name in ("field", "a.b")] == [
        "https://field.s3.eu-west-1.amazonaws.com",
        "https://s3.eu-west-1.amazonaws.com/a.b",
    ]
