"""An owner at the console: over plain HTTP, and in a real browser. Import the fixtures into a conftest.py."""

import shutil
from contextlib import asynccontextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

import aiohttp
import lxml.html
import pytest
from playwright.async_api import async_playwright

EMAIL = "owner@example.org"
PASSWORD = "correct horse battery"
# These save the work of drawing, of the address bar's hidden pages, and of a new renderer for each page. The list of
# features takes the place of Playwright's own, so the last flag keeps what that turned off from calling out.
_LEAN = [
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,InitialWebUI,WebUIReloadButton,"
    "PreloadTopChromeWebUI,SpareRendererForSitePerProcess,RenderDocument,PaintHolding,"
    "AvoidUnnecessaryBeforeUnloadCheckSync,HttpsUpgrades,MediaRouter,OptimizationHints,NetworkTimeServiceQuerying,"
    "AimEnabled,PreconnectToSearch",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@dataclass
class Shown:
    status: int
    path: str
    headers: object
    body: str

    @property
    def html(self):
        return lxml.html.fromstring(self.body)

    @property
    def text(self):
        return " ".join(self.html.find(".//main").text_content().split())


class Console:
    """Keeps cookies, follows redirects, and posts with the token of the last page, as a browser would."""

    def __init__(self, server):
        self.server = server
        self.csrf = ""
        self.session = aiohttp.ClientSession(
            cookie_jar=aiohttp.CookieJar(unsafe=True), connector=aiohttp.TCPConnector(force_close=True)
        )

    async def __aenter__(self):
        return self

    async def __aexit__(self, *exception):
        await self.session.close()

    async def welcome(self, email=EMAIL):
        await self.accept(await welcome_path(self.server, email))

    async def accept(self, signin_url, password=PASSWORD):
        await self.post(urlsplit(signin_url).path, {"password": password}, allow_redirects=False)
        await self.get("/account")

    async def get(self, path, **options):
        return await self.request("GET", path, **options)

    async def post(self, path, fields=None, files=None, **options):
        """A list gives a field several values. `files` maps a field to (file name, bytes), or to a list of those."""
        data = aiohttp.FormData(default_to_multipart=files is not None, quote_fields=files is None)
        for name, values in {"csrf": self.csrf, **(fields or {})}.items():
            for value in values if isinstance(values, list) else [values]:
                data.add_field(name, str(value))
        for name, values in (files or {}).items():
            for file_name, content in values if isinstance(values, list) else [values]:
                data.add_field(name, content, filename=file_name)
        return await self.request("POST", path, data=data, **options)

    async def submit(self, shown, form_id=None, **changes):
        """Posts a page's form as it stands, but for `changes`."""
        [form] = shown.html.xpath(f"//form[@id='{form_id}']" if form_id else "//main//form")
        fields = {}
        for name, value in form.form_values():
            fields.setdefault(name, []).append(value)
        return await self.post(form.action, fields | changes)

    async def confirm(self, shown):
        assert shown.html.xpath("//input[@name='confirmed']"), shown.text
        return await self.submit(shown)

    async def request(self, method, path, **options):
        async with self.session.request(method, self.server.url + path, **options) as reply:
            shown = Shown(reply.status, reply.url.path_qs, reply.headers, await reply.text(errors="replace"))
        if reply.content_type == "text/html" and shown.body:
            self.csrf = next(iter(shown.html.xpath("//input[@name='csrf']/@value")), self.csrf)
        return shown


async def welcome_path(server, email=EMAIL):
    return "/welcome/" + (await server.service.relay.owners.link(email)).rpartition("/")[2]


@asynccontextmanager
async def browser_page(server, **options):
    """A page that is not signed in. Any script error or breach of the content security policy fails the test."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    faults = []

    def note(message):
        # Chromium also logs a page that the server refused on purpose, such as a form with a mistake in it.
        refusal = "the server responded with a status of 4" in message.text
        if message.type == "error" and not (refusal and "/static/" not in message.location["url"]):
            faults.append(message.text)

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=_LEAN)
        try:
            page = await browser.new_page(base_url=server.url, **options)
            page.on("console", note)
            page.on("pageerror", lambda error: faults.append(str(error)))
            yield page
            assert faults == []
        finally:
            await browser.close()


@pytest.fixture
async def console(server, api):
    """The owner of `api`, signed in over HTTP."""
    async with Console(server) as client:
        await client.welcome()
        yield client


@pytest.fixture
async def page(server, console):
    """The same session in Chromium. `page.goto` takes a path."""
    async with browser_page(server) as opened:
        cookies = [{"name": each.key, "value": each.value, "url": server.url} for each in console.session.cookie_jar]
        await opened.context.add_cookies(cookies)
        yield opened
