"""All that the soak knows: what it was told is stored, what it did to the servers, and what the receivers saw.

Times are from `time.monotonic`, which all processes of a machine share.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

Event = Literal["created", "modified", "deleted"]
FaultKind = Literal["kill", "freeze", "long freeze", "store restart", "tables restart", "receiver down"]

STORE = "formrelay's own store"


class Change(Struct, gc=False):
    """A new submission, an edit or a deletion. It was stored at some time between its sending and its reply."""

    revision: int
    status: str | None  # None for a deletion
    defects: int = 0
    has_photo: bool = False
    sent_at: float = 0
    acknowledged_at: float = 0


class Submission(Struct, gc=False):
    form: int
    key: str
    changes: list[Change]  # only those that were acknowledged
    id: str = ""
    respondent_id: int = 0

    @property
    def is_deleted(self) -> bool:
        return self.changes[-1].status is None


class Arrival(Struct, gc=False):
    """What a receiver took. Tables and a mirror know only that a revision was `written` or `removed`."""

    at: float
    respondent_id: int
    revision: int
    event: Event | Literal["written", "removed"]
    answers: int | None = None  # their digest
    webhook_id: bytes | None = None
    body: int | None = None  # its checksum


class Copy(Struct, gc=False):
    """What a receiver holds of one submission at the end."""

    revision: int
    answers: int  # their digest
    files: dict[str, bytes] | None = None  # in a mirror, those beside the payload


class Fault(Struct):
    kind: FaultKind
    target: str  # the name of a node, of the store or of a route
    due: int = 0  # it starts after this many deliveries
    seconds: float = 0  # for how long the target stays down, before it is started again
    manner: str = ""
    began_at: float = 0
    ended_at: float = 0


class Sample(Struct):
    """What the node that is spared from kills has in use."""

    deliveries: int
    memory: int
    files: int
    other_files: int  # without live TCP connections


@dataclass
class Record:
    submissions: list[Submission] = field(default_factory=list)
    repeated_requests: int = 0
    refusals: list[str] = field(default_factory=list)  # replies that the client's own record contradicts
    faults: list[Fault] = field(default_factory=list)
    # By route and form, in the order of arrival.
    arrivals: defaultdict[tuple[str, int], list[Arrival]] = field(default_factory=lambda: defaultdict(list))
    # By route or `STORE`, and then by form and RespondentID.
    copies: dict[str, dict[tuple[int, int], Copy]] = field(default_factory=dict)
    undelivered: list[str] = field(default_factory=list)  # the queues that ended with pending or failed deliveries
    samples: list[Sample] = field(default_factory=list)
