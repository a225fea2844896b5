from urllib.parse import urlencode

from formrelay.base.limits import Limits
from tests.support.console import Console

LIMIT = 100_000


async def test_the_editor_takes_answers_up_to_the_limit_and_does_not_parse_far_more(server, api):
    await server.restart(limits=Limits(answers_bytes=LIMIT))
    async with Console(server) as console:
        await console.welcome()
        [form] = (await console.get("/forms/visits/submissions/new")).html.xpath("//form[@id='editor']")
        [note] = form.xpath(".//*[contains(@name, 'a.note')]/@name")
        fields = urlencode({"version": 1, note: "é" * (LIMIT // 2 - 100)})
        shown = await console.post(form.action, {"fields": fields}, {})
        assert (shown.status, shown.path[:13]) == (200, "/submissions/")
        for sent in ({"fields": "a=" + "x" * 5 * LIMIT}, {"a": "x" * 5 * LIMIT}, {"fields": "a&" * LIMIT}):
            shown = await console.post(form.action, sent, {})
            assert (shown.status, "--max-answers-bytes" in shown.text) == (413, True)
