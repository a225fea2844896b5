"""A client of the HTTP API, as one owner or token."""

import json
from dataclasses import dataclass

import aiohttp

from tests.support.samples import EXAMPLES

VISITS = {
    "key": "visits",
    "name": "Visits",
    "questions": [
        {"key": "status", "type": "PICK_ONE", "text": "Status", "options": [{"key": "safe"}, {"key": "unsafe"}]},
        {"key": "note", "type": "SINGLE_LINE", "text": "Note"},
        {"key": "photo", "type": "FILE_UPLOAD", "text": "Photo"},
    ],
}


@dataclass
class Reply:
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def detail(self):
        return self.json["detail"]


def multipart(*files, **fields):
    """Each file is (field, file name, content) and may add a content type."""
    data = aiohttp.FormData(quote_fields=False, default_to_multipart=True)
    for name, value in fields.items():
        data.add_field(name, value)
    for field, filename, content, *content_type in files:
        data.add_field(field, content, filename=filename, content_type=next(iter(content_type), None))
    return data


class Api:
    """`send` gives the `Reply`. The methods named for HTTP's expect success, and give the decoded body."""

    def __init__(self, session, server, token):
        self._session, self._server, self.token = session, server, token

    def using(self, token):
        return Api(self._session, self._server, token)

    async def send(self, method, path, document=None, *, headers=None, **options):
        authorization = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        url = path if "://" in path else self._server.url + path
        options = {"json": document, "headers": authorization | (headers or {}), "allow_redirects": False} | options
        async with self._session.request(method, url, **options) as response:
            return Reply(response.status, response.headers, await response.read())

    async def _succeed(self, method, path, document=None, **options):
        reply = await self.send(method, path, document, **options)
        assert 200 <= reply.status < 300, f"{method} {path}: {reply.status} {reply.body.decode()}"
        return reply.json if reply.body else None

    async def get(self, path, **query):
        return await self._succeed("GET", path, params=query)

    async def only_delivery(self):
        """With its attempts."""
        [listed] = await self.items("/api/deliveries")
        return await self.get(f"/api/deliveries/{listed['id']}")

    async def items(self, path, **query):
        page = await self.get(path, limit=1000, **query)
        return page["items"] + (await self.items(path, **query | {"after": page["next"]}) if page["next"] else [])

    async def post(self, path, document=None, **options):
        return await self._succeed("POST", path, document, **options)

    async def put(self, path, **options):
        return await self._succeed("PUT", path, **options)

    async def patch(self, path, document):
        return await self._succeed("PATCH", path, document)

    async def delete(self, path):
        return await self._succeed("DELETE", path)

    async def publish(self, form=VISITS, **changes):
        return await self.post("/api/forms", form | changes)

    async def publish_file(self, path, **fields):
        return await self.post("/api/forms", data=multipart(("file", path.name, path.read_bytes()), **fields))

    async def publish_example(self):
        for key in ("sites", "equipment"):
            content = (EXAMPLES / f"{key}.csv").read_bytes()
            await self.put(f"/api/models/{key}", data=multipart(("file", f"{key}.csv", content)))
        return await self.publish_file(EXAMPLES / "form.json")

    async def submit_example(self):
        return await self.post(
            "/api/forms/site-inspection/submissions", data=(EXAMPLES / "submission.json").read_bytes()
        )

    async def add_destination(self, url, form="visits", **fields):
        return await self.post(f"/api/forms/{form}/destinations", {"url": url, **fields})

    async def submit(self, key=None, form="visits", **answers):
        return await self.post(f"/api/forms/{form}/submissions", {"key": key, "answers": answers})

    async def edit(self, submission, **answers):
        return await self.patch(f"/api/submissions/{submission['id']}", {"answers": answers})

    async def new_token(self, scope, form=None):
        return self.using((await self.post("/api/tokens", {"name": scope, "scope": scope, "form": form}))["token"])
