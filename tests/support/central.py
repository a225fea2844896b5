"""A stand-in for ODK Central's API, for one form. Its replies were compared with those of a running server.

As there: pages come newest first, deleted rows appear only if the filter names `deletedAt`, and `__id` and
`formVersion` never change. A late attachment changes only `attachmentsPresent`, and a restore changes no time.
"""

import hashlib
import re
from dataclasses import dataclass, field

from aiohttp import web

from formrelay.base.clock import iso
from tests.support.tool import StandIn

EMAIL, PASSWORD = "viewer@example.org", " a long password "
FORM = "/v1/projects/3/forms/wells"

_COMPARISON = re.compile(r"__system/(submissionDate|updatedAt|deletedAt) (gt|le) ([0-9T:.Z-]+)")


def xform(version="1", questions=("name", "depth")):
    named = f' version="{version}"' if version else ""
    return f"""<h:html xmlns="http://www.w3.org/2002/xforms" xmlns:h="http://www.w3.org/1999/xhtml">
<h:head><h:title>Wells</h:title><model><instance><data id="wells"{named}>{"".join(f"<{q}/>" for q in questions)}
<photo/><meta><instanceID/></meta></data></instance><bind nodeset="/data/photo" type="binary"/></model></h:head>
<h:body>{"".join(f'<input ref="/data/{q}"><label>{q.title()}</label></input>' for q in questions)}
<upload ref="/data/photo" mediatype="image/*"><label>Photo</label></upload></h:body></h:html>"""


def instance(instance_id, version="1", replaces=None, **answers):
    named = f' version="{version}"' if version else ""
    deprecated = f"<deprecatedID>{replaces}</deprecatedID>" if replaces else ""
    values = "".join(f"<{name}>{value}</{name}>" for name, value in answers.items())
    return f'<data id="wells"{named}>{values}<meta><instanceID>{instance_id}</instanceID>{deprecated}</meta></data>'


@dataclass
class _Submission:
    id: str
    xml: str
    system: dict
    instance_id: str
    expected: list
    files: dict = field(default_factory=dict)
    audits: list = field(default_factory=list)  # newest first


class Central(StandIn):
    def __init__(self, clock, most_per_page=1000):
        super().__init__()
        self.versions = {"1": xform()}  # oldest first
        self.media = {}  # by version, then by name
        self.submissions = {}
        self.sessions = set()
        self.password = PASSWORD
        self.key_id = None
        self.bucket = None  # where attachments are, if not here
        self.most_per_page = most_per_page
        self._clock = clock
        self._changes = 0

    @property
    def url(self):
        return self.origin + FORM.removeprefix("/v1")

    @property
    def source(self):
        return {"type": "central", "url": self.url, "auth": {"username": EMAIL, "password": PASSWORD}}

    def _now(self, earlier=0):
        self._changes += 1  # so that no two changes have one time
        return iso(self._clock.now() + self._changes - earlier)

    def submit(self, key, version="1", earlier=0, **answers):
        """`earlier` is how long before its commit it took its time."""
        system = dict.fromkeys(("updatedAt", "deletedAt", "reviewState", "status", "deviceId"))
        system |= {"submissionDate": self._now(earlier), "submitterName": "Phone 7", "edits": 0, "formVersion": version}
        self.submissions[key] = _Submission(key, instance(key, version, **answers), system, key, _named_files(answers))

    def edit(self, key, version="1", **answers):
        old = self.submissions[key]
        new_id = f"{key}-{old.system['edits'] + 1}"
        old.xml, old.instance_id = instance(new_id, version, old.instance_id, **answers), new_id
        old.expected = _named_files(answers)
        old.files = {name: content for name, content in old.files.items() if name in old.expected}
        old.system |= {"updatedAt": self._now(), "edits": old.system["edits"] + 1, "reviewState": "edited"}
        old.audits.insert(0, {"action": "submission.update.version", "actor": {"displayName": "Editor"}})

    def review(self, key, state):
        self.submissions[key].system |= {"updatedAt": self._now(), "reviewState": state}
        self.submissions[key].audits.insert(0, {"action": "submission.update", "actor": {"displayName": "Reviewer"}})

    def attach(self, key, name, content):
        self.submissions[key].files[name] = content

    def delete(self, key):
        self.submissions[key].system["deletedAt"] = self._now()

    def restore(self, key):
        self.submissions[key].system["deletedAt"] = None

    async def answer(self, request):
        if (request.method, request.path) == ("POST", "/v1/sessions"):
            if await request.json() != {"email": EMAIL, "password": self.password}:
                return _problem(401.2)
            self.sessions.add(token := f"s!$ssion{len(self.requests)}")
            return web.json_response({"token": token})
        if request.headers.get("Authorization", "").removeprefix("Bearer ") not in self.sessions:
            return _problem(401.2)
        versions = {name or "___": name for name in self.versions}
        live = {key: each for key, each in self.submissions.items() if not each.system["deletedAt"]}
        match request.path.removeprefix(FORM).split("/") if request.path.startswith(FORM) else None:
            case [""]:
                return web.json_response(self._version([*self.versions][-1]))
            case ["", "versions"]:
                return web.json_response([self._version(name) for name in reversed(self.versions)])
            case ["", "versions", name] if name.removesuffix(".xml") in versions:
                return _xml(self.versions[versions[name.removesuffix(".xml")]])
            case ["", "versions", name, "attachments"] if name in versions:
                media = self.media.get(versions[name], {})
                return web.json_response([{"name": each, "exists": media[each] is not None} for each in media])
            case ["", "versions", name, "attachments", file] if self.media.get(versions.get(name), {}).get(file):
                return self._blob(self.media[versions[name]][file])
            case [".svc", "Submissions"]:
                return self._rows(request)
            case ["", "submissions", name] if name.removesuffix(".xml") in live:
                return _xml(live[name.removesuffix(".xml")].xml)
            case ["", "submissions", key, "audits"] if key in live:
                is_extended = request.headers.get("X-Extended-Metadata") == "true"
                return web.json_response(
                    [each if is_extended else {"action": each["action"]} for each in live[key].audits]
                )
            case ["", "submissions", key, "attachments"] if key in live:
                return web.json_response(
                    [{"name": name, "exists": name in live[key].files} for name in live[key].expected]
                )
            case ["", "submissions", key, "attachments", name] if key in live and name in live[key].files:
                return self._blob(live[key].files[name])
        return _problem(404.1)

    def _version(self, name):
        published_at = iso([*self.versions].index(name))
        digest = hashlib.md5(self.versions[name].encode(), usedforsecurity=False).hexdigest()
        return {
            "xmlFormId": "wells",
            "version": name,
            "hash": digest,
            "keyId": self.key_id,
            "publishedAt": published_at,
        }

    def _blob(self, content):
        return self.bucket.keep(content) if self.bucket else web.Response(body=content, content_type="image/jpeg")

    def _rows(self, request):
        condition, after = request.query.get("$filter", ""), request.query.get("$skiptoken")
        if after and "$orderby" in request.query:
            return _problem(501.1)
        ordered = sorted(self.submissions.values(), key=lambda each: each.system["submissionDate"])[::-1]
        listed = [each for each in ordered if _matches(condition, each.system)]
        count = len(listed)
        if after:  # it lists nothing if that submission has been purged
            start = self.submissions[after].system["submissionDate"] if after in self.submissions else ""
            listed = [each for each in listed if each.system["submissionDate"] < start]
        page = listed[: min(int(request.query["$top"]), self.most_per_page)]
        document = {"value": [self._row(each) for each in page]}
        if len(page) < len(listed):  # on the host that it is configured with, which need not be the one that was asked
            link = request.url.update_query({"$skiptoken": page[-1].id})
            document["@odata.nextLink"] = f"https://central.invalid{link.raw_path_qs}"
        return web.json_response(document | ({"@odata.count": count} if "$count" in request.query else {}))

    def _row(self, submission):
        files = {"attachmentsPresent": len(submission.files), "attachmentsExpected": len(submission.expected)}
        return {"__id": submission.id, "__system": submission.system | files}


def _named_files(answers):
    return [answers["photo"]] if "photo" in answers else []


def _matches(condition, system):
    def holds(text):
        name, operator, moment = _COMPARISON.fullmatch(text).groups()
        return system[name] is not None and (system[name] > moment) == (operator == "gt")

    if system["deletedAt"] and "deletedAt" not in condition:
        return False
    return not condition or all(any(map(holds, part.strip("()").split(" or "))) for part in condition.split(" and "))


def _xml(text):
    return web.Response(text=text, content_type="application/xml")


def _problem(code):
    return web.json_response({"code": code, "message": "It did not work."}, status=int(code))
