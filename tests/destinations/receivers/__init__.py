"""For each type of destination, a module of the same name with a real receiver for the conformance suite.

Each has `receiver(tmp_path, request)`, an async context manager that gives a `Conforming`.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Conforming:
    port: int
    fields: Callable[[int], dict]  # the API's fields for a destination at that port, with secrets
    secrets: list[str]  # those of the fields that may never be shown, or of the server's settings
    copy: Callable[[], dict[int, int]]  # the revision that it holds of each RespondentID
    everything: Callable[[], bytes]  # all that it was sent
    # For a receiver that the operator names, and no destination: the server's settings for one at that port.
    server_settings: Callable[[int], dict] | None = None


def copy_from_events(events):
    """What a receiver holds that follows the docs. Each event is its name, the RespondentID and the revision."""
    copy = {}
    for event, respondent_id, revision in events:
        copy[respondent_id] = None if event == "deleted" else revision
    return {respondent_id: revision for respondent_id, revision in copy.items() if respondent_id and revision}


def event_in(payload):
    document = json.loads(payload)
    return document["Event"], document["Respondent"]["RespondentID"], document["Respondent"]["Revision"]
