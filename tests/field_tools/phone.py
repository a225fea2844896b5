"""A client that talks as ODK Collect does, and holds replies to what Collect's source demands of them."""

import hashlib
import io
from xml.etree import ElementTree

from tests.support.api import multipart
from tests.support.field_forms import xlsform

FORM_LIST = "{http://openrosa.org/xforms/xformsList}"
MANIFEST = "{http://openrosa.org/xforms/xformsManifest}"
RESPONSE = "{http://openrosa.org/http/response}"
# A phone's clock may be years out.
_HEADERS = {"X-OpenRosa-Version": "1.0", "Date": "Thu, 01 Jan 2015 00:00:00 GMT"}

WELLS = xlsform(
    "type|name|label\nusername|collector|\ntext|name|Name\nimage|photo|Photo\nimage|sketch|Sketch",
    settings="form_id|form_title|version|submission_url\nwells|Wells|7|https://elsewhere.example.org/submission",
)


def instance(instance_id="uuid:1", replaces=None, form="wells", **answers):
    meta = {"instanceID": instance_id, "deprecatedID": replaces}
    return f'<?xml version="1.0"?><data id="{form}">{_elements(answers)}<meta>{_elements(meta)}</meta></data>'.encode()


def _elements(values):
    return "".join(f"<{name}>{text}</{name}>" for name, text in values.items() if text is not None)


def message(reply):
    assert reply.headers.getall("X-OpenRosa-Version") == ["1.0"]
    assert reply.headers["Content-Type"].startswith("text/xml")
    root = ElementTree.fromstring(reply.body)
    assert root.tag == f"{RESPONSE}OpenRosaResponse"
    return root.findtext(f"{RESPONSE}message")


class Phone:
    def __init__(self, server, token):
        self.url, self._api = f"{server.url}/odk/{token}", server.api()

    async def send(self, method, url, **options):
        return await self._api.send(method, url if "://" in url else self.url + url, headers=_HEADERS, **options)

    async def _entries(self, url, namespace, root_name):
        reply = await self.send("GET", url, params={"deviceID": "collect:abc"})
        assert (reply.status, reply.headers["X-OpenRosa-Version"]) == (200, "1.0")
        assert "text/xml" in reply.headers["Content-Type"]
        root = ElementTree.fromstring(reply.body)
        assert root.tag == namespace + root_name
        assert all(element.tag.startswith(namespace) for element in root.iter())
        return [{field.tag.removeprefix(namespace): field.text for field in entry} for entry in root]

    async def forms(self):
        return await self._entries("/formList", FORM_LIST, "xforms")

    async def manifest(self, form):
        return await self._entries(form["manifestUrl"], MANIFEST, "manifest")

    async def download(self, entry):
        reply = await self.send("GET", entry["downloadUrl"])
        assert (reply.status, reply.headers["X-OpenRosa-Version"]) == (200, "1.0")
        assert entry["hash"] == "md5:" + hashlib.md5(reply.body).hexdigest()
        return reply.body

    async def post(self, xml, files=None, *, incomplete=False, **options):
        parts = [(name, name, content, "image/jpeg") for name, content in (files or {}).items()]
        data = multipart(("xml_submission_file", "instance.xml", io.BytesIO(xml), "text/xml"), *parts)
        if incomplete:
            data.add_field("*isIncomplete*", "yes")
        return await self.send("POST", "/submission?deviceID=collect%3Aabc", data=data, **options)

    async def submit(self, xml, files=None, **options):
        reply = await self.post(xml, files, **options)
        assert reply.status == 201, message(reply)
        return message(reply)
