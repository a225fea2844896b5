"""The body of a sender's delivery."""

from collections.abc import Iterable, Iterator
from io import BytesIO

from formrelay.base.errors import BadContent
from formrelay.base.exact_json import encode
from formrelay.base.limits import Limits
from formrelay.forms.answers import Revision
from formrelay.forms.fields import flatten
from formrelay.forms.selection import select
from formrelay.payloads import document
from formrelay.payloads.compact_json import compact_questions
from formrelay.payloads.encoding import json_pieces, json_questions, xml_pieces
from formrelay.payloads.links import Links
from formrelay.payloads.options import PayloadOptions
from formrelay.payloads.simple import simple_answers


def build_payload(revision: Revision, event: str, options: PayloadOptions, links: Links, limits: Limits) -> bytes:
    """The same arguments give the same bytes, which is why a body is built for each attempt and never stored."""
    body = BytesIO()
    body.writelines(payload_pieces(revision, event, options, links, limits))
    return body.getvalue()


def payload_pieces(
    revision: Revision, event: str, options: PayloadOptions, links: Links, limits: Limits
) -> Iterator[bytes]:
    """The payload in small pieces. No work is done until they are read."""
    pieces = _pieces(select(revision, options.only), event, options, links)
    yield from limits.checked("payload_bytes", pieces, "The payload")


def _pieces(revision: Revision, event: str, options: PayloadOptions, links: Links) -> Iterable[bytes]:
    head = document.head(revision, event, options, links)
    if options.data == "simple":
        if options.format != "json":
            raise BadContent('The data "simple" is JSON only. Use the format "json", or the data "compact" or "full".')
        # One piece will do: this repeats no text of the form, so it is about as large as the stored answers.
        answers = {} if event == "deleted" else simple_answers(revision.form, revision.answers, links)
        return [encode(head | {"Answers": answers})]
    is_full, version = options.data == "full", options.version_number
    if options.format == "json" and not is_full and event != "deleted":
        return json_pieces(head, compact_questions(revision, version, links))
    items = () if event == "deleted" else flatten(revision.form, revision.answers, full=is_full)
    response = document.response(items, version, links)
    return json_pieces(head, json_questions(response)) if options.format == "json" else xml_pieces(head, response)
