"""A stand-in for KoboToolbox's API v2, after the behaviour of its source (kpi), for one project.

As there: a key goes in `Authorization: Token`, and a stranger gets 404. The asset shows the draft, and lists deleted
media too. `limit` is capped in silence, `count` follows the query, and `next` is an offset. Deletions leave no trace.
"""

import json
from bisect import bisect_right

from aiohttp import web

from tests.support.tool import StandIn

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


class Kobo(StandIn):
    def __init__(self, records=(), most_per_page=1000):
        super().__init__()
        self.asset = asset()
        self.records = list(records)  # in the order of their ids
        self.files = {}  # the content of media and attachments, by their ids
        self.versions = {}  # the content of each that was deployed, oldest first
        self.most_per_page = most_per_page
        self.token = TOKEN

    @property
    def url(self):
        return f"{self.origin}/api/v2/assets/{UID}/"

    @property
    def source(self):
        return {"type": "kobo", "url": self.url, "auth": {"token": TOKEN}}

    def deploy(self, deployed):
        self.versions[deployed["version_id"]] = deployed["content"]
        self.asset = deployed | {"deployed_version_id": deployed["version_id"], "files": self.asset.get("files", [])}

    def put_medium(self, name, content):
        """One that it replaces stays in the list, with no content."""
        listed = self.asset.setdefault("files", [])
        for old in listed:
            if old["metadata"]["filename"] == name:
                self.files.pop(old["uid"], None)
        self.files[uid := f"af{len(listed)}"] = content
        link = f"{self.url}files/{uid}/content/"
        listed.append({"uid": uid, "file_type": "form_media", "content": link, "metadata": {"filename": name}})

    def attach(self, owner, name, content):
        """It changes only the record's `_attachments`."""
        self.files[uid := f"att{len(self.files)}"] = content
        link = f"{self.url}data/{owner['_id']}/attachments/{uid}/"
        owner["_attachments"].append({"filename": f"u/{name}", "mimetype": "image/jpeg", "download_url": link})
        return owner

    async def answer(self, request):
        key = request.headers.get("Authorization")
        if key and key != f"Token {self.token}":
            return web.json_response({"detail": "Invalid token."}, status=401)
        is_ours = key and request.path.startswith(f"/api/v2/assets/{UID}/")
        match request.path.strip("/").split("/")[4:] if is_ours else None:
            case []:
                return web.json_response(self.asset | {"url": self.url, "data": f"{self.url}data/"})
            case ["data"]:
                return web.json_response(self.page(request))
            case ["data", number]:
                for each in self.records:
                    if str(each["_id"]) == number:
                        return web.json_response(each)
            case ["versions"]:
                drafts = [] if request.query.get("deployed") == "true" else [self.asset["version_id"]]
                listed = [{"uid": uid} for uid in dict.fromkeys([*drafts, *reversed(self.versions)])]
                return web.json_response(self._paged(request, listed))
            case ["versions", uid] if uid in self.versions:
                return web.json_response({"uid": uid, "content": self.versions[uid]})
            case ["files", uid, "content"] | ["data", _, "attachments", uid] if uid in self.files:
                return web.Response(body=self.files[uid])
        return web.json_response({"detail": "Not found."}, status=404)

    def page(self, request):
        assert json.loads(request.query["sort"]) == {"_id": 1}
        assert "_uuid" in request.query.get("fields", "_uuid")
        after = json.loads(request.query["query"])["_id"]["$gt"]
        return self._paged(request, self.records[bisect_right(self.records, after, key=lambda each: each["_id"]) :])

    def _paged(self, request, items):
        start, limit = int(request.query.get("start", 0)), min(int(request.query.get("limit", 100)), self.most_per_page)
        more = start + limit < len(items)
        return {
            "count": len(items),
            "next": str(request.url.update_query(start=start + limit, limit=limit)) if more else None,
            "results": items[start : start + limit],
        }


def throttled(seconds=0):
    detail = f"Request was throttled. Expected available in {seconds} seconds."
    return web.json_response({"detail": detail}, status=429, headers={"Retry-After": str(seconds)})
