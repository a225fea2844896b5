"""Pages and messages lead to the next step inside the console."""

import json
from urllib.parse import urljoin, urlsplit

from playwright.async_api import expect

from formrelay.app.access import Caller
from tests.support.api import VISITS, multipart


async def test_a_report_links_to_the_pdf_of_its_own_revision(console, api, server):
    submission = await api.submit(note="first")
    await api.edit(submission, note="second")
    relay = server.service.relay
    signed = relay.submissions.links(await relay.submissions.get(Caller(1), submission["id"], 1)).report()
    for path in (f"/submissions/{submission['id']}/report?revision=1", urlsplit(signed).path):
        [link] = (await console.get(path)).html.xpath("//a[. = 'Open as PDF']/@href")
        pdf = await console.get(urljoin(path, link))
        assert "report-1-r1.pdf" in pdf.headers["Content-Disposition"]


async def test_a_data_model_in_use_is_refused_before_any_question(console, api):
    await api.publish_example()
    shown = await console.post("/models/remove", {"key": "sites"})
    assert (shown.status, shown.path) == (409, "/models/remove")
    assert "looks things up in this data model" in shown.text


async def test_a_form_that_lacks_its_data_model_names_the_page_that_loads_one(console):
    form = VISITS | {"key": "new", "questions": [{"key": "site", "type": "LOOKUP", "text": "Site", "model": "sites"}]}
    shown = await console.post("/forms/new", files={"file": ("form.json", json.dumps(form).encode())})
    assert 'there is no data model "sites". Load it first, under “Data models”.' in shown.text


async def test_the_code_for_a_web_page_is_copied_exactly(page, api):
    await page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    survey = json.dumps({"elements": [{"type": "text", "name": "note"}]}).encode()
    form = await api.post("/api/forms", data=multipart(("file", "survey.json", survey)))
    await page.goto(f"/forms/{form['id']}/connect")
    await page.click("button[value=page]")
    await page.get_by_label("Copy the code").click()
    await expect(page.get_by_label("Copy the code")).to_have_text("Copied")
    copied = await page.evaluate("navigator.clipboard.readText()")
    assert copied == await page.text_content("pre")
    assert '"Authorization": "Bearer ' in copied
