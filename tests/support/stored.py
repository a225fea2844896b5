"""Putting files in, and seeing what a file store holds."""

import base64
import math
import re


def photo(content):
    return {"name": "photo.jpg", "type": "image/jpeg", "base64": base64.b64encode(content).decode()}


async def photo_of(api, submission):
    payload = await api.send("GET", f"/api/submissions/{submission['id']}/payload")
    [link] = set(re.findall(r'"(http://[^"]+/files/[^"]+)"', payload.body.decode()))
    reply = await api.send("GET", link)
    assert reply.status == 200
    return reply.body


async def content_of(files, file_id):
    return b"".join([chunk async for chunk in files.read(file_id)])


async def file_ids(files, before=math.inf):
    return {file_id async for some in files.older_than(before) for file_id in some}
