import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import given, settings
from lxml import html
from playwright.async_api import async_playwright

from formrelay.reports.page import REPORT_CSP, page_pieces
from tests.support.generated import revisions
from tests.support.payloads import example
from tests.support.pictures import picture, stored

MARKUP = '"><b id="bold">{{ 7 * 7 }}</b>'
ELSEWHERE = {"name": "far.jpg", "type": "image/jpeg", "size": None, "url": "https://example.org/far.jpg"}


def page_of(revision):
    return b"".join(page_pieces(revision, lambda file_id: f"/files/{file_id}")).decode()


def test_markup_stays_text():
    answers = {"notes": MARKUP, "rooms": {MARKUP: {MARKUP: MARKUP}}, "evidence": [stored(MARKUP)], MARKUP: MARKUP}
    page = html.fromstring(page_of(example(answers=answers, by=MARKUP)))
    assert page.xpath("//b | //script") == []
    assert page.text_content().count(MARKUP) == 8


def test_a_file_kept_elsewhere_is_linked_but_not_loaded():
    page = html.fromstring(page_of(example(answers={"evidence": [ELSEWHERE]})))
    assert (page.xpath("//@href"), page.xpath("//@src")) == (["report.pdf?revision=1", ELSEWHERE["url"]], [])


@settings(max_examples=40)
@given(revisions(untidy=True))
def test_any_revision_lists_each_of_its_questions(revision):
    page = html.fromstring(page_of(revision))
    keys = revision.form.question_positions.keys() | revision.answers.keys()
    assert len(page.xpath("//main/dl/div/dt")) == len(keys)


@pytest.fixture
def address():
    answers = {"inspector": "مخزن مغلق", "notes": "x" * 500, "evidence": [stored("a.jpg")]}
    content = page_of(example(answers=example().answers | answers)).encode()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("content-security-policy", REPORT_CSP)
            self.end_headers()
            self.wfile.write(content if self.path == "/" else picture(size=(2000, 100)))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
async def test_under_its_policy_the_page_is_styled_shows_photos_and_fits_a_phone(address):
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = await browser.new_page(viewport={"width": 340, "height": 700})
        await page.goto(address)
        assert await page.evaluate("document.documentElement.scrollWidth") == 340
        assert await page.evaluate("document.images[0].naturalWidth") == 2000
        assert await page.get_by_text("مخزن مغلق").evaluate("text => getComputedStyle(text).direction") == "rtl"
        for scheme, media, paper in [("light", "screen", 255), ("dark", "screen", 22), ("dark", "print", 255)]:
            await page.emulate_media(color_scheme=scheme, media=media)
            colour = await page.locator("main").evaluate("main => getComputedStyle(main).backgroundColor")
            assert colour.startswith(f"rgb({paper},")
        await browser.close()
