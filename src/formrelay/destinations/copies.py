"""What is known of a receiver's copy of one submission, and which event would make that copy true."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from formrelay.destinations.events import Event
from formrelay.destinations.retries import Result

CopyState = Literal["in_step", "absent", "skipped", "out_of_step"]
"""`absent` is rightly not held. `skipped` needs an event that the destination does not take."""


class Sent(Struct, frozen=True):
    """What one delivery tells a receiver."""

    revision: int
    deleted: bool


class Copy(Struct, frozen=True, gc=False):
    # What has been queued. A new revision is compared with this, so that its event follows those before it.
    queued_revision: int | None = None  # None if the destination was never given it, or was told to drop it
    first_revision: int = 0  # the first since it last had no copy. Links to earlier ones have ended
    last_delivery: int | None = None

    # What the receiver has confirmed. It holds only for this `generation` of the destination.
    confirmed_delivery: int = 0
    confirmed_revision: int | None = None
    confirmed_deleted: bool = False
    generation: int = 0

    # What the receiver may hold although it has not confirmed it.
    ever_sent: bool = False
    claimed_revision: int | None = None  # of an attempt that is under way, or that a crash cut short
    unanswered_revision: int | None = None  # of an attempt that got no answer, and so may still arrive

    # The outcome of the last comparison with the submission, so that counting needs no condition.
    state: CopyState = "absent"
    awaiting: bool = False  # `state` holds only once `last_delivery` is delivered

    def confirmed(self, generation: int) -> Sent | None:
        if self.confirmed_revision is None or self.generation != generation:
            return None
        return Sent(self.confirmed_revision, bool(self.confirmed_deleted))

    def needed_event(self, held: Sent | None, newest: int, wanted: bool) -> Event | None:
        """The event that makes the copy true. `held` is what the receiver is known to have, or is about to get."""
        if not wanted:
            return "deleted" if (not held.deleted if held else self.ever_sent) else None
        if held is None or held.deleted:
            return "created"
        return "modified" if held.revision < newest else None

    def may_be_overtaken(self, revision: int) -> bool:
        """Whether an earlier request with this revision may still arrive after the next one."""
        return revision in (self.claimed_revision, self.unanswered_revision)

    def after_claim(self, sending: Sent, generation: int, *, repeated: bool) -> "Copy":
        """With `repeated`, a claim that is still open was not this attempt's own, so its request may have gone out."""
        confirmed = self.confirmed(generation)
        still_true = confirmed is not None and confirmed.deleted == sending.deleted
        return replace(
            self,
            confirmed_revision=self.confirmed_revision if still_true else None,
            generation=generation,
            ever_sent=self.ever_sent or not sending.deleted,
            claimed_revision=sending.revision,
            unanswered_revision=(repeated and self.claimed_revision) or self.unanswered_revision,
        )

    def after_attempt(self, delivery: int, sent: Sent, result: Result, *, is_current: bool) -> "Copy":
        """`is_current` is false if the destination's URL or payload changed during the attempt."""
        unanswered = sent.revision if result.unanswered else self.unanswered_revision
        copy = replace(self, claimed_revision=None, unanswered_revision=unanswered)
        if result.verdict != "delivered" or not is_current:
            return copy
        return replace(
            copy,
            confirmed_delivery=delivery,
            confirmed_revision=sent.revision,
            confirmed_deleted=sent.deleted,
            awaiting=self.awaiting and delivery != self.last_delivery,
        )
