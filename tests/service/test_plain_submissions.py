"""The short cut past the router answers as the route does. A query, even an empty parameter, takes the long way."""

import pytest

ROUTE = "/api/forms/visits/submissions"


@pytest.mark.parametrize(
    ("path", "scope", "document", "status"),
    [
        (ROUTE, "submit", {"key": "a", "answers": {}}, 200),
        (ROUTE, "submit", {"answers": {}}, 201),
        (ROUTE, None, {"answers": {}}, 401),
        (ROUTE, "read", {"answers": {}}, 403),
        (ROUTE, "viewer", {"answers": {}}, 403),
        ("/api/forms/visit/submissions", "admin", {"answers": {}}, 404),
        (ROUTE, "submit", {"key": "a", "answers": {"note": "other"}}, 409),
        (ROUTE, "submit", {"answers": {"status": "fine"}}, 422),
    ],
)
@pytest.mark.only_on("sqlite")
async def test_both_ways_give_the_same_reply(api, path, scope, document, status):
    await api.submit("a")
    client = await api.new_token(scope) if scope else api.using("unknown")
    replies = [await client.send("POST", path + query, document) for query in ("", "?from=")]
    short, long = (
        (each.status, {**each.headers, "date": None}, each.json.keys() if status == 201 else each.body)
        for each in replies
    )
    assert short == long
    assert short[0] == status
