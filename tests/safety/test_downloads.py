import base64
import re
from urllib.parse import unquote

import pytest

ACTIVE = b'<svg xmlns="http://www.w3.org/2000/svg"><script>alert(1)</script></svg>'


async def download(api, name, content_type):
    stored = await api.submit(photo={"name": name, "type": content_type, "base64": base64.b64encode(ACTIVE).decode()})
    payload = await api.send("GET", f"/api/submissions/{stored['id']}/payload")
    return await api.using(None).send("GET", re.search(r'http://[^"]+/files/\w+', payload.body.decode())[0])


def assert_inert(reply):
    assert reply.headers["Content-Disposition"].startswith("attachment;")
    assert reply.headers["Content-Security-Policy"] == "default-src 'none'; sandbox"
    assert reply.headers["X-Content-Type-Options"] == "nosniff"


@pytest.mark.parametrize(
    ("content_type", "served_as"),
    [
        ("text/html", "text/html"),
        ("image/svg+xml", "image/svg+xml"),
        ("text/javascript", "application/octet-stream"),
        ("text/css", "application/octet-stream"),
        ("text/html\r\nSet-Cookie: a=b", "application/octet-stream"),
    ],
)
async def test_an_upload_is_only_ever_a_download(api, content_type, served_as):
    reply = await download(api, "page.html", content_type)
    assert_inert(reply)
    assert (reply.body, reply.headers.getall("Content-Type")) == (ACTIVE, [served_as])


async def test_what_a_field_tool_sent_is_a_download_too(api):
    stored = await api.post("/api/forms/visits/submissions", data=ACTIVE, headers={"Content-Type": "text/xml"})
    assert_inert(await api.send("GET", f"/api/submissions/{stored['id']}/original"))


@pytest.mark.parametrize(
    "name", ['a"; filename="b.exe', "a\r\nSet-Cookie: a=b", "..\\../x", "صورة 😀\0.png", "x" * 9999], ids=range(5)
)
async def test_an_awkward_name_stays_inside_its_header(api, name):
    reply = await download(api, name, "image/png")
    disposition = re.fullmatch(
        r"attachment; filename=\"[\w .-]+\"; filename\*=UTF-8''([\w%.~-]+)",
        reply.headers["Content-Disposition"],
        re.ASCII,
    )
    assert unquote(disposition[1]) == name[-200:]
    assert "Set-Cookie" not in reply.headers
