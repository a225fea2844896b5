"""The set-up as a download, and as an upload."""

import io
from zipfile import ZipFile


async def test_the_forms_page_gives_the_archive_that_the_api_gives(api, page):
    await page.goto("/forms")
    async with page.expect_download() as started:
        await page.get_by_role("link", name="Export the set-up").click()
    saved = await (await started.value).path()
    assert saved.read_bytes() == (await api.send("GET", "/api/setup")).body


def archive():
    toml = """[[forms]]
key = "wells"
versions = [{file = "wells.json"}]
destinations = [{name = "crm", url = "${CRM_URL}"}]"""
    form = '{"key": "wells", "name": "Wells", "questions": [{"key": "a", "type": "SINGLE_LINE", "text": "A"}]}'
    with ZipFile(content := io.BytesIO(), "w") as written:
        written.writestr("survey/formrelay.toml", toml)
        written.writestr("survey/wells.json", form)
    return content.getvalue()


async def test_an_archive_is_previewed_and_then_applied(api, page, receiver):
    await page.goto("/forms")
    await page.get_by_role("link", name="Apply a set-up").click()
    await page.set_input_files("#file", {"name": "setup.zip", "mimeType": "application/zip", "buffer": archive()})
    await page.fill("#variables", f"CRM_URL={receiver.url}\n")
    async with page.context.expect_page() as opened:
        await page.get_by_role("button", name="Preview").click()
    await (await opened.value).get_by_text('Would add the destination "crm"').wait_for()
    assert "wells" not in [each["key"] for each in await api.items("/api/forms")]
    await page.get_by_role("button", name="Apply").dblclick()
    await page.get_by_role("button", name="Copy the signing secret").wait_for()
    assert [each["url"] for each in await api.items("/api/forms/wells/destinations")] == [receiver.url]


async def test_a_faulty_upload_is_refused_and_the_servers_environment_is_not_read(console, receiver, monkeypatch):
    monkeypatch.setenv("CRM_URL", receiver.url)
    for content, variables, cause in (
        (archive(), "", "not set, or are empty: CRM_URL"),
        (archive(), "secret", "as NAME=value."),
        (b"text", "", "not a zip archive"),
    ):
        shown = await console.post("/setup/apply", {"variables": variables}, {"file": ("setup.zip", content)})
        assert (shown.status, cause in shown.text) == (422, True)
