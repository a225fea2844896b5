"""Kobo's records, as its API lists them and its REST service posts them."""

from contextlib import suppress
from typing import Any

from msgspec import Struct

from formrelay.base import exact_json
from formrelay.base.clock import parse_moment
from formrelay.base.errors import BadContent
from formrelay.base.exact_json import expect_list, expect_object, expect_whole_number, optional_text
from formrelay.base.limits import Limits
from formrelay.formats.kobo.asset import VALIDATION_STATUS
from formrelay.formats.kobo.attachments import Attachments
from formrelay.formats.record import Record
from formrelay.formats.xforms.matching import Node, Places, match_answers, sent_digest
from formrelay.forms.model import Form

# Listed in full, because a question's name may start with an underscore too: Kobo names "1st choice" `_1st_choice`.
_SYSTEM_KEYS = frozenset(
    {
        *("_id", "_uuid", "_root_uuid", "_status", "_submission_time", "_submitted_by", VALIDATION_STATUS),
        *("_attachments", "_geolocation", "_tags", "_notes", "_supplementalDetails", "_index"),
        *("_xform_id", "_xform_id_string", "_userform_id", "_bamboo_dataset_id", "_version", "_duration"),
        *("_edited", "_last_edited", "_date_modified", "_deleted_at"),
        *("_media_count", "_total_media", "_media_all_received"),
    }
)


class Page(Struct, frozen=True):
    """One page of records from Kobo's API."""

    records: list[Any]
    count: int | None  # of the records on all pages
    next: str | None


class Identity(Struct, frozen=True):
    """The ids of a Kobo record, and its validation status."""

    key: str | None
    instance_id: str | None
    deprecated_id: str | None
    validation_status: str | None
    reviewer: str | None  # who set that status


def is_record(document: Any) -> bool:
    return isinstance(document, dict) and "_id" in document and len(document.keys() & _SYSTEM_KEYS) > 1


def kobo_identity(members: dict[str, Any]) -> Identity:
    uuid, status = _text(members.get("_uuid")), members.get(VALIDATION_STATUS)
    return Identity(
        key=_text(members.get("_id")),
        instance_id=_text(members.get("meta/instanceID")) or (uuid and f"uuid:{uuid}"),
        deprecated_id=_text(members.get("meta/deprecatedID")),
        validation_status=_text(status.get("uid") if isinstance(status, dict) else status),
        reviewer=_text(status.get("by_whom")) if isinstance(status, dict) else None,
    )


def state_key(key: str | None, instance_id: str | None) -> str:
    """The key for one state of a record. Its instance id alone is not enough: Kobo lets two records share one."""
    return f"{key}\n{instance_id}"


def is_page(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("results"), list) and "_id" not in document


def read_page(document: Any) -> Page:
    members = expect_object(document, "Kobo's page of records")
    return Page(
        records=expect_list(members.get("results"), "results"),
        count=None if members.get("count") is None else expect_whole_number(members["count"], "count"),
        next=optional_text(members.get("next"), "next"),
    )


def kobo_version(document: Any) -> str | None:
    """The `source_version` of the form that the record was made on."""
    return _text(expect_object(document, "The Kobo record").get("__version__"))


def kobo_nodes(document: Any, limits: Limits) -> list[Node]:
    members = expect_object(document, "The Kobo record")
    return _nodes({name: value for name, value in members.items() if name not in _SYSTEM_KEYS}, "", "", Places(limits))


def _digest(members: dict[str, Any], answers_digest: str) -> str:
    identity, listed = kobo_identity(members), members.get("_attachments")
    files = len(listed) if isinstance(listed, list) else 0
    return exact_json.digest([identity.instance_id, identity.validation_status, answers_digest, files])


def read_kobo_record(document: Any, form: Form, limits: Limits | None = None) -> Record:
    """Read a Kobo record. Its fingerprint omits the validation status, so a change of only that shows."""
    members = expect_object(document, "The Kobo record")
    identity = kobo_identity(members)
    if identity.key is None:
        hint = (
            "This is a page of records: send each of its results." if is_page(members) else "Send it with all fields."
        )
        raise BadContent(f'The Kobo record has no "_id", which identifies it. {hint}')
    nodes = kobo_nodes(members, limits or Limits())
    digest = sent_digest(nodes)
    if identity.validation_status:
        nodes.append(Node(VALIDATION_STATUS, VALIDATION_STATUS, identity.validation_status))
    submitted_at = None
    with suppress(BadContent):
        submitted_at = parse_moment(str(members.get("_submission_time")), "_submission_time")
    return Record(
        answers=match_answers(form, nodes, Attachments(members.get("_attachments"), nodes).find),
        key=identity.key,
        instance_id=identity.instance_id,
        deprecated_id=identity.deprecated_id,
        by=_text(members.get("_submitted_by")),
        submitted_at=submitted_at,
        reviewer=identity.reviewer,
        sent_digest=digest,
        digest=_digest(members, digest),
    )


def _text(value: Any) -> str | None:
    return value.strip() or None if isinstance(value, str) else None


def _nodes(members: dict[str, Any], path: str, place: str, places: Places) -> list[Node]:
    """The values of a record or entry as nodes. Keys in an entry are full paths, which start with `path`."""
    nodes = []
    for name, value in members.items():
        own = name.removeprefix(path)
        for number, item in enumerate(_flat(value) if isinstance(value, list) else [value], 1):
            here = places.counted(f"{place}{own}[{number}]" if number > 1 else place + own)
            if isinstance(item, dict):
                nodes.append(Node(path + own, here, "", _nodes(item, f"{path}{own}/", f"{here}/", places)))
            else:
                text = "" if item is None else str(item).lower() if isinstance(item, bool) else str(item)
                nodes.append(Node(path + own, here, text))
    return nodes


def _flat(items: list[Any]) -> list[Any]:
    return [inner for item in items for inner in (_flat(item) if isinstance(item, list) else [item])]
