"""Driving the editor in a browser."""

from formrelay.app.access import Caller
from tests.support.api import multipart

NO_CHANGE = "Nothing was changed, so there is no new revision."


def control(page, name):
    return page.locator(f'[id="a.{name}"]')


def field(page, name):
    return page.locator(f'[name="a.{name}"]')


async def open_editor(page, submission):
    await page.goto(f"/submissions/{submission['id']}/edit")


async def press(page, button):
    """Returns when the reply has taken the place of the form."""
    form = await page.query_selector("#editor")
    await button.click()
    await page.wait_for_selector("#editor:not([inert])")
    assert not await form.evaluate("form => form.isConnected")


async def pick(page, name, words, result):
    await field(page, f"{name}:find").fill(words)
    await press(page, control(page, name).get_by_role("button", name=result))


async def save(page):
    """The message on the page that follows."""
    await page.click("#save")
    return await page.inner_text(".notice.good, #editor:not([inert]) .notice:visible")


async def stored(server, submission):
    """The first owner's newest revision, byte for byte as it is kept."""
    return await server.service.relay.submissions.get(Caller(1), submission["id"])


async def load_model(api, key, text):
    await api.put(f"/api/models/{key}", data=multipart(("file", f"{key}.csv", text.encode())))
