"""A stand-in for KoboToolbox's API v2, after the behaviour of its source (kpi), for one project.

As there: a key goes in `Authorization: Token`, a stranger gets 404 for a private project, a page holds 100 records
unless `limit` asks for up to 1,000, `start` is an offset, and `next` is an absolute URL that keeps the query.
"""

import json

from aiohttp import web

UID = "aVisits2026"
TOKEN = "0123456789abcdef0123456789abcdef01234567"


def asset(version="v1", group="visit", more=()):
    survey = [
        {"type": "begin_group", "name": group},
        {"type": "text", "name": "name", "label": ["Name"]},
        {"type": "select_multiple", "select_from_list_name": "needs", "name": "needs", "label": ["Needs"]},
        {"type": "end_group"},
        {"type": "image", "name": "photo", "label": ["Photo"]},
        *more,
    ]
    choices = [{"list_name": "needs", "name": name, "label": [name.title()]} for name in ("water", "food", "shelter")]
    content = {"survey": survey, "choices": choices, "settings": {}, "translations": [None], "translated": ["label"]}
    return {"uid": UID, "name": "Visits", "asset_type": "survey", "version_id": version, "content": content}


def record(number, name="Amina", edit=0, status=None, **more):
    """`edit` counts the edits, each of which gives the record a new instance id."""
    return {
        "_id": number,
        "formhub/uuid": "5d1e0c7a",
        "visit/name": name,
        "visit/needs": "water food",
        "__version__": "v1",
        "meta/instanceID": f"uuid:{number}-{edit}",
        **({"meta/deprecatedID": f"uuid:{number}-{edit - 1}"} if edit else {}),
        "_xform_id_string": UID,
        "_uuid": f"{number}-{edit}",
        "_attachments": [],
        "_status": "submitted_via_web",
        "_geolocation": [None, None],
        "_submission_time": "2026-03-02T08:15:00",
        "_tags": [],
        "_notes": [],
        "_validation_status": {"uid": status, "by_whom": "supervisor"} if status else {},
        "_submitted_by": "enumerator",
        **more,
    }


class Kobo:
    """`interfere` sees each request first, and may return a reply in place of the usual one."""

    def __init__(self, records=(), most_per_page=1000):
        self.asset = asset()
        self.records = records  # in the order of their ids
        self.files = {}
        self.versions = {}  # the content of each
        self.most_per_page = most_per_page
        self.interfere = lambda request: None
        self.requests = []

    async def __aenter__(self):
        self._runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.origin = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.url = f"{self.origin}/api/v2/assets/{UID}/"
        return self

    async def __aexit__(self, *exception):
        await self._runner.cleanup()

    async def _handle(self, request):
        self.requests.append(request.path_qs)
        if (reply := self.interfere(request)) is not None:
            return reply
        key = request.headers.get("Authorization")
        if key and key != f"Token {TOKEN}":
            return web.json_response({"detail": "Invalid token."}, status=401)
        match request.path.strip("/").split("/") if key else None:
            case ["api", "v2", "assets", uid] if uid == UID:
                return web.json_response(self.asset | {"url": self.url, "data": f"{self.url}data/"})
            case ["api", "v2", "assets", uid, "data"] if uid == UID:
                return web.json_response(self.page(request))
            case ["api", "v2", "assets", uid, "data", number] if uid == UID:
                for each in self.records:
                    if str(each["_id"]) == number:
                        return web.json_response(each)
            case ["api", "v2", "assets", _, "versions", uid] if uid in self.versions:
                return web.json_response(
                    {"uid": uid, "url": f"{self.url}versions/{uid}/", "content": self.versions[uid]}
                )
            case ["api", "v2", "assets", _, "files", name, "content"] if name in self.files:
                return web.Response(body=self.files[name])
        return web.json_response({"detail": "Not found."}, status=404)

    def page(self, request):
        assert json.loads(request.query.get("sort", "{}")) in ({}, {"_id": 1})
        start, limit = int(request.query.get("start", 0)), min(int(request.query.get("limit", 100)), self.most_per_page)
        more = start + limit < len(self.records)
        return {
            "count": len(self.records),
            "next": str(request.url.update_query(start=start + limit, limit=limit)) if more else None,
            "previous": str(request.url.update_query(start=max(start - limit, 0))) if start else None,
            "results": self.records[start : start + limit],
        }


def throttled(seconds=0):
    detail = f"Request was throttled. Expected available in {seconds} seconds."
    return web.json_response({"detail": detail}, status=429, headers={"Retry-After": str(seconds)})
