"""A destination's type follows its URL and kind, and its settings follow its type."""

from playwright.async_api import expect

FTP = "ftp://127.0.0.1/in"


async def test_a_trigger_keeps_a_senders_settings_for_when_it_is_one_again(api, receiver):
    await api.add_destination(receiver.url, format="xml", only=["note"], rename=False)
    for kind in ("trigger", "sender"):
        changed = await api.patch("/api/destinations/1", {"kind": kind})
        assert (changed["type"], changed["format"], changed["only"], changed["rename"]) == (
            kind,
            "xml",
            ["note"],
            False,
        )


async def test_the_questions_that_a_trigger_keeps_are_checked_and_follow_renames(api, receiver):
    def form(key):
        return {"key": "visit", "name": "Visit", "questions": [{"key": key, "type": "SINGLE_LINE", "text": "Where?"}]}

    await api.post("/api/forms", form("place"))
    await api.post("/api/forms?renamed=place=site", form("site"))
    trigger = {"url": receiver.url, "kind": "trigger"}
    assert (await api.post("/api/forms/visit/destinations", trigger | {"only": ["site"]}))["only"] == ["site"]
    await api.patch("/api/destinations/1", {"kind": "sender", "data": "simple"})
    await api.post("/api/forms/visit/submissions", {"answers": {"site": "Kisumu"}})
    assert "Kisumu" in (await api.get("/api/destinations/1/preview"))["body"]
    refused = await api.send("POST", "/api/forms/visit/destinations", trigger | {"only": ["nope"]})
    assert refused.status == 422 and 'no question "nope"' in refused.detail


async def test_the_api_drops_no_secret_silently_but_the_console_saves_what_it_shows(api, console, receiver):
    await api.add_destination(receiver.url, headers={"X-Key": "1"}, format="xml")
    refused = await api.send("PATCH", "/api/destinations/1", {"url": FTP})
    assert refused.status == 422 and 'no setting "headers"' in refused.detail
    await console.submit(await console.get("/destinations/1/edit"), "destination", url=FTP)
    saved = await api.get("/api/destinations/1")
    assert (saved["type"], saved["headers"], saved["format"], saved["rename"]) == ("ftp", {}, "xml", True)


async def test_the_page_shows_the_settings_of_the_type_that_is_typed_and_keeps_the_rest(api, page):
    await page.goto("/forms/1/destinations/new")
    await page.get_by_text("Sign-in", exact=True).click()
    await page.get_by_label("Sign in to the receiver with").select_option("password")
    await expect(page.get_by_label("Bearer token", exact=True)).to_be_hidden()
    await page.get_by_label("Username", exact=True).fill("desk")
    await page.get_by_label("Password", exact=True).fill("typed before")
    await page.get_by_role("radio", name="Trigger").check()
    await expect(page.get_by_label("Data format")).to_have_count(0)
    await page.get_by_label("URL").fill(FTP)
    await expect(page.get_by_label("Attach files")).to_have_count(1)
    await expect(page.get_by_text("Extra headers")).to_have_count(0)
    await expect(page.get_by_label("Password", exact=True)).to_have_value("typed before")
    await page.get_by_role("button", name="Add the destination").click()
    await expect(page).to_have_url("/destinations/1")
    saved = await api.get("/api/destinations/1")
    assert (saved["type"], saved["rename"], saved["auth"]) == ("ftp", True, {"username": "desk", "password": None})
