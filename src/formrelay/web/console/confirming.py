"""The page that asks before an action. It has an address of its own, so that Back and Reload send nothing again."""

import base64
import zlib

import msgspec
from litestar import get

from formrelay.base.errors import NotFound
from formrelay.web.console.pages import Html, Question, render
from formrelay.web.console.posted import csrf_token, page_key
from formrelay.web.request import RelayRequest


@get("/confirm")
async def confirm(request: RelayRequest) -> Html:
    actions = request.relay.actions
    try:
        sealed = base64.urlsafe_b64decode(request.query_params.get("question", ""))
        asked = msgspec.json.decode(zlib.decompress(actions.unseal(sealed)), type=Question)
    except (ValueError, zlib.error):
        asked = None
    if asked is None or asked.member_id != request.caller.member_id:
        raise NotFound("There is no question at this address. Check that it is complete and correct.")
    answered = await actions.of_page(request.caller.owner_id, page_key(asked.page, asked.address))
    outcome = answered and actions.outcome(answered)
    token = csrf_token(request, asked.page)
    return render(request, "confirm.html", asked=asked, answered=answered, outcome=outcome, csrf_token=token)


ROUTES = [confirm]
