"""What holds across the API's routes."""


async def test_an_empty_query_parameter_counts_as_not_given(api, receiver):
    await api.add_destination(receiver.url)
    path = f"/api/submissions/{(await api.submit())['id']}"
    listed = await api.get("/api/deliveries", state="", destination="", queue="1", submission="", limit="", after="")
    assert len(listed["items"]) == (await api.get(path, revision=""))["revision"] == 1
    assert (await api.get(f"{path}/payload", format="", data="", version="1"))["Version"] == 1
    assert (await api.send("DELETE", "/api/forms/visits?erase=")).status == 409


async def test_a_forms_versions_come_a_page_at_a_time(api):
    for name in ("Second", "Third"):
        await api.publish(name=name)
    first = await api.get("/api/forms/visits/versions", limit=2)
    last = await api.get("/api/forms/visits/versions", limit=1, after=first["next"])
    assert [[each["version"] for each in page["items"]] for page in (first, last)] == [[1, 2], [3]]
    assert last["next"] is None


async def test_a_blank_scope_or_form_makes_no_token_with_all_rights(api):
    replies = [await api.send("POST", "/api/tokens", body) for body in ({"scope": ""}, {"scope": False}, {"form": ""})]
    assert [reply.status for reply in replies] == [422] * 3
    assert len(await api.items("/api/tokens")) == 1
