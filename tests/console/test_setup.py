"""The set-up as a download."""


async def test_the_forms_page_gives_the_archive_that_the_api_gives(api, page):
    await page.goto("/forms")
    async with page.expect_download() as started:
        await page.get_by_role("link", name="Export the set-up").click()
    saved = await (await started.value).path()
    assert saved.read_bytes() == (await api.send("GET", "/api/setup")).body
