"""What a trigger's GET says: which submission, and what happened to it. It holds no answers."""

from urllib.parse import quote, urlencode

from formrelay.base.clock import iso_seconds
from formrelay.forms.answers import Revision


def trigger_query(revision: Revision, event: str) -> str:
    """The parameters, percent-encoded, without the `?`."""
    parameters = {
        "event": event,
        "submissionid": revision.submission_id,
        "surveyid": revision.form_id,
        "revision": revision.number,
        "externalid": revision.form.key,
        "customid": revision.key or "",
    }
    if event == "created":
        parameters |= {"createdon": iso_seconds(revision.submitted_at), "createdby": revision.by or ""}
    else:
        # A backfill can withdraw a submission that was never edited; its last change is then its submission.
        changed_at = revision.submitted_at if revision.modified_at is None else revision.modified_at
        parameters |= {"modifiedon": iso_seconds(changed_at), "modifiedby": revision.modified_by or ""}
    return urlencode(parameters, quote_via=quote)
