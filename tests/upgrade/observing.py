"""What users can see of an installation. A release and today's code both run this, and the results are compared."""

import hashlib
import json
import re

PUBLIC_URL = "http://localhost:8000"  # never dialled; it keeps the server's port out of links
MINUTE = 60_000


async def shown(server, tokens):
    """The replies of the API and of OpenRosa, by path."""
    api, replies = server.api(tokens["admin"]), {}

    async def read(path):
        reply = await api.send("GET", path)
        is_json = "json" in reply.headers.get("Content-Type", "")
        replies[path] = {"status": reply.status, "body": reply.json if is_json else reply.body.decode()}
        return replies[path]["body"]

    async def each(path, detail=None, by="id"):
        items = (await read(path))["items"]
        paths = [f"{detail or path}/{item[by]}" for item in items]
        for one in paths:
            await read(one)
        return paths

    for noun in ("destinations", "queues", "deliveries", "alerts", "tokens"):
        await each(f"/api/{noun}")
    await each("/api/models", by="key")
    for form in await each("/api/forms"):
        await read(f"{form}/versions")
        await read(f"{form}/kobo-records")
        for submission in await each(f"{form}/submissions", "/api/submissions"):
            for part in ("?revision=1", "/revisions", "/payload?data=simple", "/original", "/original/files"):
                await read(submission + part)
    await read(f"/api/submissions/{tokens['deleted submission']}")

    for name in ("read", "submit", "revoked", "other owner"):
        reply = await server.api(tokens[name]).send("GET", "/api/forms/visits/submissions")
        replies[f"the token {name}"] = reply.status

    waiting = [await read(f"/odk/{tokens['submit']}/formList")]
    while waiting:
        for path in re.findall(f"Url>{PUBLIC_URL}([^<]+)", waiting.pop()):
            waiting.append(await read(path.replace("&amp;", "&")))
    return replies


async def open_links(server, paths):
    """The status of each link, and for a file a digest of its content. A report's look may change."""
    opened = {}
    for path in paths:
        reply = await server.api().send("GET", path)
        is_file = reply.status == 200 and "/files/" in path
        opened[path] = [reply.status, hashlib.sha256(reply.body).hexdigest() if is_file else None]
    return opened


def links_in(*documents):
    return sorted(set(re.findall(rf"{PUBLIC_URL}(/links/[\w/.%~=?-]+)", json.dumps(documents))))


def described(request):
    kept = ("webhook-id", "webhook-signature", "Authorization", "X-Team", "Content-Type")
    return {
        "method": request.method,
        "query": request.raw_query,
        "at": request.at if request.path == "/retrying" else None,  # the one whose schedule was stored
        "headers": {name: request.headers.get(name) for name in kept},
        "body": request.body.decode(),
    }


async def continue_delivering(server, tokens, receiver, ftp):
    """Let the stored retries come due, release what is paused, held or failed, and return all that arrives."""
    api = server.api(tokens["admin"])
    for step in (MINUTE - 1, 1):  # a retry must not come a millisecond early
        await server.advance(step)
    for queue in await api.items("/api/queues"):
        if queue["state"] in ("paused", "held"):
            await api.post(f"/api/queues/{queue['id']}/resume")
        await api.post(f"/api/queues/{queue['id']}/replay")
    for step in (5 * MINUTE - 1, 1, 1000, 1000):  # the last steps are for the destination that has a rate
        await server.advance(step)
    arrived = {}
    for request in receiver.requests:
        arrived.setdefault(request.path, []).append(described(request))
    return {"http": arrived, "ftp": {name: content.decode() for name, content in sorted(ftp.files().items())}}


def still_failing(request):
    """The reply of the receiver after the upgrade: one more failure shows that a retry's count was kept."""
    return 503 if request.path == "/retrying" else 200
