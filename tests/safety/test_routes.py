"""Who gets what, on every route that the application has. A new route fails here until it has been thought about."""

import io
import json
import re
from dataclasses import dataclass
from zipfile import ZipFile, is_zipfile

import pytest
from aiohttp import web

from formrelay.web.application import all_routes
from tests.safety.wire import SUBMISSIONS
from tests.support.api import VISITS, multipart
from tests.support.console import Console
from tests.support.kobo import TOKEN, Kobo, asset

MARK = "confidential"  # is in each thing that the owner has
HOOK = "only-for-admins"  # is in the URL, the template and the replies of its destination
XML = {"Content-Type": "text/xml"}
INSTANCE = f'<data id="visits"><note>{MARK}</note></data>'.encode()
XFORM = f"""<h:html xmlns="http://www.w3.org/2002/xforms" xmlns:h="http://www.w3.org/1999/xhtml">
<h:head><h:title>{MARK}</h:title><model><instance><data id="visits"><note/></data></instance></model></h:head>
<h:body><input ref="/data/note"><label>Note</label></input></h:body></h:html>""".encode()

# What a stranger who is an owner too, a read token, a submit token and an admin token tied to another form get.
# With "own" the request succeeds, and shows nothing of the form `visits` or what belongs to it.
OK, OWN = "ok", "own"
ADMIN, READ, SUBMIT, BLANK_FORM = (404, 403, 403, 403), (404, OK, 403, 403), (404, 403, OK, 403), (404, OK, OK, 403)
LIST_OF_FORMS_THINGS, SHARED_BY_FORMS = (OWN, 403, 403, OWN), (OWN, 403, 403, 403)
API = {
    "GET /forms": (OWN, OK, OK, OWN),
    "POST /forms": SHARED_BY_FORMS,
    "GET /forms/{form}": BLANK_FORM,
    "PATCH /forms/{form}": ADMIN,
    "DELETE /forms/{form}": ADMIN,
    "GET /forms/{form}/versions": BLANK_FORM,
    "GET /forms/{form}/versions/{version}/file": ADMIN,
    "GET /forms/{form}/submissions": READ,
    "GET /forms/{form}/export": READ,
    "POST /forms/{form}/submissions": SUBMIT,
    "POST /forms/{form}/submissions/batch": SUBMIT,
    "GET /forms/{form}/kobo-records": READ,
    "GET /forms/{form}/destinations": ADMIN,
    "POST /forms/{form}/destinations": ADMIN,
    "GET /models": SHARED_BY_FORMS,
    "GET /models/{key}": ADMIN,
    "PUT /models/{key}": SHARED_BY_FORMS,
    "DELETE /models/{key}": ADMIN,
    "GET /submissions/{id}": READ,
    "PATCH /submissions/{id}": ADMIN,
    "DELETE /submissions/{id}": ADMIN,
    "GET /submissions/{id}/revisions": READ,
    "GET /submissions/{id}/payload": READ,
    "GET /submissions/{id}/original": READ,
    "GET /submissions/{id}/original/files": READ,
    "GET /submissions/{id}/report.pdf": READ,
    "GET /destinations": LIST_OF_FORMS_THINGS,
    "GET /destinations/{id}": ADMIN,
    "PATCH /destinations/{id}": ADMIN,
    "DELETE /destinations/{id}": ADMIN,
    "GET /destinations/{id}/preview": ADMIN,
    "POST /destinations/{id}/test": ADMIN,
    "POST /destinations/{id}/backfill": ADMIN,
    "POST /destinations/{id}/replay": ADMIN,
    "POST /destinations/{id}/rotate-secret": ADMIN,
    "POST /destinations/{id}/revoke-links": ADMIN,
    "GET /sources": LIST_OF_FORMS_THINGS,
    "POST /sources": (404, 403, 403, 403),
    "GET /sources/{id}": ADMIN,
    "PATCH /sources/{id}": ADMIN,
    "DELETE /sources/{id}": ADMIN,
    "POST /sources/{id}/pull": ADMIN,
    "GET /queues": SHARED_BY_FORMS,
    "GET /queues/{id}": ADMIN,
    "POST /queues/{id}/retry": ADMIN,
    "POST /queues/{id}/pause": ADMIN,
    "POST /queues/{id}/resume": ADMIN,
    "POST /queues/{id}/replay": ADMIN,
    "POST /queues/{id}/catch-up": ADMIN,
    "POST /queues/{id}/discard-failed": ADMIN,
    "GET /deliveries": LIST_OF_FORMS_THINGS,
    "GET /deliveries/{id}": ADMIN,
    "POST /deliveries/{id}/replay": ADMIN,
    "POST /deliveries/{id}/discard": ADMIN,
    "GET /alerts": SHARED_BY_FORMS,
    "GET /alerts/{id}": ADMIN,
    "GET /tokens": SHARED_BY_FORMS,
    "POST /tokens": SHARED_BY_FORMS,
    "GET /tokens/{id}": ADMIN,
    "PATCH /tokens/{id}": ADMIN,
    "DELETE /tokens/{id}": ADMIN,
    "GET /members": SHARED_BY_FORMS,
    "POST /members": SHARED_BY_FORMS,
    "GET /members/{id}": ADMIN,
    "GET /members/{id}/ending-tokens": ADMIN,
    "PATCH /members/{id}": ADMIN,
    "POST /members/{id}/link": ADMIN,
    "DELETE /members/{id}": ADMIN,
    "GET /activity": SHARED_BY_FORMS,
    "GET /setup": SHARED_BY_FORMS,
    "POST /setup": SHARED_BY_FORMS,
}
# What each role may use, beside what the roles before it may. All else is for admins.
API_OF_VIEWERS = r"GET /api/(forms|models|submissions|destinations|sources|queues|deliveries|alerts)(?!.*/preview$).*"
API_OF_EDITORS = (
    r"POST .*/(submissions|batch|retry|replay|catch-up)|POST /api/queues/.*/resume"
    r"|(PATCH|DELETE) /api/submissions/.*"
)
CONSOLE_OF_VIEWERS = (
    r"GET (?!.*/(new|edit|load|connect|choices)$|/(tokens|members|activity|setup)).*|POST /(account.*|sign-out)"
)
CONSOLE_OF_EDITORS = r".*/submissions/(new|.*/edit|.*/delete)|.*/(choices|replay)|POST /(queues|deliveries)"
OPEN_TO_ALL = re.compile(r"/health|/api/openapi\.json|/api/schemas(/\{name\})?|/static/\{name\}|/sign-in")
SECRET_IN_ADDRESS = re.compile(r"/links/\{token\}/.*|/welcome/\{secret\}")


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    uploads: bool = False

    def __str__(self):
        return f"{self.method} {self.path}"

    @property
    def area(self):
        if OPEN_TO_ALL.fullmatch(self.path):
            return "open"
        if SECRET_IN_ADDRESS.fullmatch(self.path):
            return "secret"
        return next((area for area in ("api", "odk", "metrics") if self.path.split("/")[1] == area), "console")


class World:
    """An owner with one of everything, and all who might want it."""

    async def build(self, server, api, receiver, kobo):
        self.server, self.owner, self.receiver = server, api, receiver
        receiver.reply = lambda request: web.Response(status=404, text=f"Cannot POST {request.path}")
        self.routes = [
            Route(str(method), re.sub(r":\w+\}", "}", route.path), bool(handler.opt.get("uploads")))
            for route in all_routes().routes
            for handler in route.route_handlers
            for method in handler.http_methods
            if method != "OPTIONS"
        ]
        form = await api.post("/api/forms", data=multipart(("file", "a.xml", XFORM), ("file", "logo.png", b"a logo")))
        await api.publish(key="other")
        await api.put("/api/models/sites", data=multipart(("file", "sites.csv", f"id,{MARK}\n1,a".encode())))
        destination = await api.add_destination(f"{receiver.url}/{MARK}/a {HOOK}", body=json.dumps({"key": HOOK}))
        submission = await api.post(SUBMISSIONS, data=INSTANCE, headers=XML)
        self.source = {"type": "kobo", "url": kobo.url, "auth": {"token": TOKEN}}
        kobo.asset = asset() | {"name": MARK}
        source = await api.post("/api/sources", self.source)
        await server.until_idle()
        self.things = {
            "sources": source["id"],
            "forms": form["id"],
            "models": "sites",
            "submissions": submission["id"],
            "destinations": destination["id"],
            "queues": destination["queue"],
            "deliveries": (await api.items("/api/deliveries"))[0]["id"],
            "alerts": (await api.items("/api/alerts"))[0]["id"],
            "tokens": (await api.post("/api/tokens", {"name": MARK, "scope": "submit"}))["id"],
            "members": (await api.post("/api/members", {"email": f"{MARK}@example.org", "role": "viewer"}))["id"],
        }
        manifest = await api.send("GET", f"/odk/{api.token}/forms/{form['id']}/{form['version']}/manifest")
        self.things["media"] = re.search(r"/media/(\w+)", manifest.body.decode())[1]
        self.version = form["version"]
        self.stranger = await server.new_owner("stranger@example.org")
        self.read, self.submit = await api.new_token("read"), await api.new_token("submit")
        self.tied = await api.new_token("admin", "other")
        revoked = await api.post("/api/tokens", {"name": "lost", "scope": "submit"})
        await api.using(revoked["token"]).get("/api/forms")
        await api.delete(f"/api/tokens/{revoked['id']}")
        self.nobodies = [api.using(token) for token in (None, "frt_unknown", revoked["token"])]
        return self

    def of(self, area):
        routes = [route for route in self.routes if route.area == area]
        assert routes
        # Reading first, and the removing of a form last.
        return sorted(routes, key=lambda route: (route.method != "GET", route.method == "DELETE", -len(route.path)))

    def address(self, route, token=""):
        """A parameter stands for the owner's thing of the noun before it."""
        path = route.path.replace("/odk/{token}", f"/odk/{token}")
        path = re.sub(r"/(\w+)/\{\w+\}", lambda found: f"/{found[1]}/{self.things.get(found[1], 1)}", path)
        return re.sub(r"\{\w+\}", str(self.version), path)

    async def call(self, client, route):
        bodies = {
            "POST /api/forms": lambda: json.dumps(VISITS | {"key": "new"}),
            "POST /api/forms/{form}/submissions": lambda: '{"answers": {}}',
            "POST /api/forms/{form}/submissions/batch": lambda: multipart(submission='{"answers": {}}'),
            "POST /api/forms/{form}/destinations": lambda: json.dumps({"url": self.receiver.url}),
            "PATCH /api/forms/{form}": lambda: '{"label": "{note}"}',
            "POST /api/members": lambda: '{"email": "new@example.org", "role": "viewer"}',
            "POST /api/setup": lambda: multipart(setup="{}"),
            "POST /api/sources": lambda: json.dumps(self.source | {"form": "visits"}),
            "PUT /api/models/{key}": lambda: multipart(("file", "sites.csv", b"id,name\n2,b")),
            "POST /odk/{token}/submission": lambda: multipart(("xml_submission_file", "a.xml", INSTANCE)),
        }
        body = bodies.get(str(route), lambda: None if route.method in ("GET", "HEAD") else "{}")()
        return await client.send(route.method, self.address(route, client.token or "none"), data=body)

    async def join(self, console, role):
        """Sign a console in as a new member."""
        member = await self.owner.post("/api/members", {"email": f"{role}@example.org", "role": role})
        await console.accept(member["signin_url"])
        return member

    def route_at(self, method, address):
        """The console's route for an address. One with fewer parameters wins, as in the router."""
        routes = sorted(self.of("console"), key=lambda route: route.path.count("{"))
        path = re.split("[?#]", address)[0]
        fitting = (each for each in routes if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", each.path), path))
        return next(each for each in fitting if each.method == method)

    def shows_things(self, text):
        return any(str(sign) in text for sign in (MARK, self.things["submissions"], self.things["deliveries"]))

    async def everything(self):
        await self.server.until_idle()
        nouns = ["forms/visits/submissions", *(noun for noun in self.things if noun not in ("submissions", "media"))]
        lists = [await self.owner.items(f"/api/{noun}") for noun in nouns]
        return [[item | {"last_used_at": None} for item in items] for items in lists], len(self.receiver.requests)


def unpacked(body):
    if not is_zipfile(io.BytesIO(body)):
        return body
    with ZipFile(io.BytesIO(body)) as archive:
        return b"".join(map(archive.read, archive.namelist()))


@pytest.fixture
async def world(server, api, receiver):
    async with Kobo() as kobo:
        yield await World().build(server, api, receiver, kobo)


async def test_each_route_of_the_api_gives_each_caller_what_is_theirs_and_no_more(world):
    expected = {name.replace(" /", " /api/"): row for name, row in API.items()}
    assert {str(route) for route in world.of("api")} == set(expected)
    callers = {"another owner": world.stranger, "read": world.read, "submit": world.submit, "tied": world.tied}
    cases = [
        (route, who, client, wanted)
        for route in world.of("api")
        for (who, client), wanted in [
            *zip(callers.items(), expected[str(route)], strict=True),
            *((("nobody", nobody), 401) for nobody in world.nobodies),
        ]
    ]
    before = await world.everything()
    for route, who, client, wanted in sorted(cases, key=lambda case: case[3] == OWN):
        if wanted != OK:
            reply = await world.call(client, route)
            assert reply.status in ((200, 201) if wanted == OWN else (wanted,)), (str(route), who, reply.body)
            body = unpacked(reply.body)
            assert MARK.encode() not in body, (str(route), who)
            assert wanted != OWN or not world.shows_things(body.decode()), (str(route), who)
    assert await world.everything() == before
    for route, who, client, wanted in cases:
        if wanted == OK:
            assert (await world.call(client, route)).status in (200, 201), (str(route), who)
    # The owner finds each address, so no 404 above was for a thing that was never there.
    for route in world.of("api"):
        assert (await world.call(world.owner, route)).status not in (401, 403, 404, 500), str(route)


async def test_a_phones_address_needs_a_token_that_may_submit_and_reaches_only_its_forms(world):
    strangers_phone, tied_phone = (
        await world.stranger.new_token("submit"),
        await world.owner.new_token("submit", "other"),
    )
    before = await world.everything()
    for route in world.of("odk"):
        about_a_form = "{form}" in route.path or route.method == "POST"
        for client, status in [
            *((nobody, 401) for nobody in world.nobodies),
            (world.read, 403),
            (strangers_phone, 404 if about_a_form else None),
            (tied_phone, 403 if about_a_form else None),
        ]:
            reply = await world.call(client, route)
            assert reply.status in ((status,) if status else (200, 204)), (str(route), reply.body)
            assert not world.shows_things(reply.body.decode()), str(route)
    assert await world.everything() == before
    for route in world.of("odk"):
        assert (await world.call(world.submit, route)).status in (200, 201, 204), str(route)


async def test_the_console_takes_no_token_and_shows_an_owner_nothing_of_another(world, server):
    unexpected = {}
    async with Console(server) as owner, Console(server) as stranger:
        await owner.welcome()
        await stranger.welcome("stranger@example.org")
        before = await world.everything()

        async def visit(console, route, **fields):
            if route.method == "GET":
                return await console.get(world.address(route), allow_redirects=False)
            fields |= {"version": 1, "revision": 1, "url": world.receiver.url}
            files = {} if route.uploads else None
            return await console.post(world.address(route), fields, files, allow_redirects=False)

        for route in sorted(world.of("console"), key=lambda route: route.path == "/sign-out"):
            for client in (world.nobodies[0], world.owner, world.read, world.submit):
                reply = await world.call(client, route)
                assert (reply.status, reply.headers.get("Location", "")[:8]) == (303, "/sign-in"), str(route)
            shown = await visit(stranger, route, confirmed="yes")
            if not (shown.status == 404 if "{" in route.path else shown.status < 500):
                unexpected[str(route)] = shown.status
            assert MARK not in shown.body, str(route)
            if route.method == "GET":
                assert (await visit(owner, route)).status < 500, str(route)
            else:
                assert (await visit(owner, route, confirmed="yes", csrf="forged")).status == 403, str(route)
        assert (await owner.get("/api/forms")).status == 401
    assert unexpected == {}
    assert await world.everything() == before


def is_for(role, route, of_viewers, of_editors):
    return role == "admin" or bool(
        re.fullmatch(of_viewers, str(route)) or (role == "editor" and re.fullmatch(of_editors, str(route)))
    )


@pytest.mark.parametrize("role", ["viewer", "editor", "admin"])
async def test_each_route_of_the_api_obeys_the_role(world, role):
    """No route refuses such a token for its scope, so only the check below the web layer is left."""
    client = await world.owner.new_token(role)
    allowed = [route for route in world.of("api") if is_for(role, route, API_OF_VIEWERS, API_OF_EDITORS)]
    before = await world.everything()
    refused = {
        str(route): (await world.call(client, route)).status for route in world.of("api") if route not in allowed
    }
    assert {name: status for name, status in refused.items() if status != 403} == {}
    assert await world.everything() == before
    for route in allowed:
        reply = await world.call(client, route)
        assert reply.status not in (401, 403, 404, 500), str(route)
        assert role == "admin" or HOOK.encode() not in reply.body, str(route)


@pytest.mark.parametrize("role", ["viewer", "editor", "admin"])
async def test_each_route_of_the_console_obeys_the_role_and_shows_only_its_controls(world, server, role):
    def may(route):
        return is_for(role, route, CONSOLE_OF_VIEWERS, CONSOLE_OF_EDITORS)

    async def visit(route, **fields):
        if route.method == "GET":
            return await console.get(world.address(route), allow_redirects=False)
        files = {} if route.uploads else None
        return await console.post(world.address(route), {"version": 1, "revision": 1} | fields, files)

    async with Console(server) as console:
        await world.join(console, role)
        before, pages_with_the_url = await world.everything(), []
        for route in world.of("console"):
            if not may(route):
                shown = await visit(route, confirmed="yes")
                assert (shown.status, "needs the role" in shown.text) == (403, True), str(route)
        if role == "editor":
            for noun, action in (("queues", "pause"), ("queues", "discard"), ("deliveries", "discard")):
                fields = {"do": action, "chosen": world.things[noun], "confirmed": "yes"}
                assert (await console.post(f"/{noun}", fields)).status == 403
        assert await world.everything() == before
        for route in sorted(filter(may, world.of("console")), key=lambda route: route.path == "/sign-out"):
            shown = await visit(route)
            assert shown.status < 500 and "needs the role" not in shown.body, str(route)
            pages_with_the_url += [str(route)] * (HOOK in shown.body)
            if role != "admin" and "<main id=" in shown.body and route.path != "/sign-out":
                offered = [("GET", link) for link in shown.html.xpath("//a/@href") if re.match("/(?!links/)", link)]
                offered += [(form.method, form.action) for form in shown.html.forms]
                assert [each for each in offered if not may(world.route_at(*each))] == [], str(route)
                assert not {"pause", "discard"} & set(shown.html.xpath("//*[@name='do']/@value")), str(route)
    assert len(pages_with_the_url) > 5 if role == "admin" else pages_with_the_url == []


async def test_no_token_stands_in_for_a_secret_address_or_the_operators_token(world, server):
    await server.restart(metrics_token="for the operator")
    for client in (*world.nobodies, world.owner, world.read, world.submit):
        for route in world.of("secret"):
            assert (await world.call(client, route)).status in ((404,) if route.method == "GET" else (404, 422))
        for route in world.of("metrics"):
            assert (await world.call(client, route)).status in (401, 403)


async def test_what_is_open_to_all_shows_nothing_of_an_owner(world):
    for route in world.of("open"):
        reply = await world.call(world.nobodies[0], route)
        assert (reply.status < 500, world.shows_things(reply.body.decode())) == (True, False), str(route)


async def test_a_submit_token_learns_nothing_from_replies_about_what_others_stored(api):
    await api.publish(key="staff-salaries")
    await api.submit("taken", note=MARK)
    await api.post(SUBMISSIONS + "?from=kobo", {"_id": 7, "meta/instanceID": "a", "note": MARK})
    await api.post(SUBMISSIONS, data=f"<d><note>{MARK}</note><meta><instanceID>a</instanceID></meta></d>", headers=XML)
    phone = await api.new_token("submit", "visits")
    edit = "<d><meta><instanceID>b</instanceID><deprecatedID>a</deprecatedID></meta></d>"
    replies = [
        await phone.send("POST", SUBMISSIONS, {"key": "taken", "answers": {}}),
        await phone.send("POST", SUBMISSIONS + "?from=kobo", {"_id": 7, "meta/instanceID": "b"}),
        await phone.send("POST", SUBMISSIONS, data=edit, headers=XML),
        await phone.send("POST", SUBMISSIONS + "/batch?dry_run=true", data=multipart(submission='{"answers": {}}')),
        await phone.send("POST", "/api/forms/staff-salary/submissions", {"answers": {}}),
    ]
    assert [reply.status for reply in replies] == [409, 403, 403, 403, 404]
    assert [reply.detail for reply in replies if MARK in reply.detail or "salaries" in reply.detail] == []
    assert [each["revision"] for each in await api.items(SUBMISSIONS)] == [1, 1, 1]
