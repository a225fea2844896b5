"""`formrelay activity`: lists who did what."""

from typing import Annotated

from formrelay.cli.client import items
from formrelay.cli.flags import flag
from formrelay.cli.output import AsJson, print_list


def activity(
    kind: Annotated[
        str | None, flag("Only this kind of thing.", "form|model|destination|source|token|member|submission")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List who changed the set-up, and who deleted or exported submissions."""
    columns = "created_at member token_name action kind subject detail"
    print_list(items("/activity", kind=kind), as_json, columns, "No activity yet.")
