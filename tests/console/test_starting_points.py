"""Choosing what to connect, as somebody who does not program."""

from playwright.async_api import expect

from formrelay.destinations import registry
from formrelay.web.console.starting_points import STARTS
from tests.support.mail import mail

__all__ = ["mail"]

NEW = "/forms/1/destinations/new"


async def test_each_choice_opens_with_its_own_settings_and_a_preview(console, mail):
    links = (await console.get(NEW)).html.xpath("//*[@id='choices']//a/@href")
    assert sorted(links) == sorted(f"?start={name}" for name in STARTS)
    for name, start in STARTS.items():
        shown = await console.get(f"{NEW}?start={name}")
        assert not set(shown.html.xpath("//@name")) & (registry.FIELDS.keys() - start.type.fields.keys()), name
        assert shown.html.xpath("//input[@name='url']/@placeholder") == [start.example]
        assert shown.html.xpath("//*[@id='request']//pre"), shown.html.get_element_by_id("request").text_content()


async def test_a_refusal_keeps_the_choice_and_names_the_box(console, mail):
    refused = await console.submit(await console.get(f"{NEW}?start=email"), "destination", url="desk.example.org")
    assert refused.status == 422 and 'Email addresses: "desk.example.org" is not an email address' in refused.text
    assert "Choose something else" in refused.text


async def test_an_email_is_chosen_previewed_added_and_tested(server, api, page, mail):
    await page.goto(NEW)
    await page.get_by_role("link", name="Email", exact=True).click()
    await page.get_by_label("Email addresses").fill("desk@example.org, lead@example.org")
    await page.get_by_label("Subject").fill("Note: {{ answers.note }}")
    await expect(page.locator("#request")).to_contain_text("Subject: Note: Sample text")
    await page.get_by_role("button", name="Add the destination").dblclick()
    await expect(page).to_have_url("/destinations/1")
    await expect(page.get_by_text("secret")).to_have_count(0)
    await page.get_by_role("button", name="Send a test").click()
    await expect(page.get_by_text("The test was delivered.")).to_be_visible()
    [added], [message] = await api.items("/api/destinations"), mail.messages
    assert (added["url"], added["events"]) == ("mailto:desk@example.org,lead@example.org", ["created"])
    assert message["Subject"] == "[Test] Note: Sample text"


async def test_an_email_address_typed_into_the_general_form_gets_the_defaults_of_email(console, api, mail):
    await console.submit(await console.get(NEW), "destination", url="mailto:desk@example.org")
    assert (await api.get("/api/destinations/1"))["events"] == ["created"]


async def test_the_server_of_a_filled_in_example_is_not_saved(console):
    refused = await console.submit(await console.get(f"{NEW}?start=postgrest"), "destination")
    assert refused.status == 422 and "api.example.org is only an example" in refused.text


async def test_an_address_that_holds_the_account_needs_nothing_in_the_boxes(console, api):
    opened, url = await console.get(f"{NEW}?start=ftp"), "ftp://desk:hidden@127.0.0.1/in"
    assert (await console.submit(opened, "destination", url=url, preview="yes")).html.xpath("//*[@id='request']//pre")
    await console.submit(opened, "destination", url=url)
    assert (await api.get("/api/destinations/1"))["auth"] == {"username": "desk", "password": None}
