"""Stores submissions that have been checked, whether they came one by one or in a batch.

Most are simply new. Those are stored together, with one statement for each table.
"""

from collections.abc import Callable, Collection, Sequence
from itertools import groupby

from msgspec import Struct

from formrelay.app.submissions import history
from formrelay.app.submissions.history import NewSubmission, Receipt
from formrelay.base.clock import Clock
from formrelay.base.errors import BadContent, Conflict, Forbidden, FormrelayError, TooLarge
from formrelay.delivery import enqueue
from formrelay.forms.uploads import Upload
from formrelay.store.engine.transaction import Transaction, undone_if_refused
from formrelay.store.files.changes import write_with_files
from formrelay.store.opening import Store
from formrelay.store.queries import destinations, submissions

REFUSALS = (BadContent, Conflict, Forbidden, TooLarge)
"""The errors that are about one submission, and leave others to be accepted."""


class Prepared(Struct, frozen=True):
    """With `new`, all that `accept` does if none of the keys is taken is to store and enqueue that.

    It takes no other keys in any case, so one look at the keys serves for many submissions.
    """

    accept: Callable[[Transaction], Receipt]
    uploads: Collection[Upload] = ()  # to be stored first
    slow: bool = False
    size: int = 0  # of its answers, which can be far more than that of what was sent
    new: NewSubmission | None = None
    other_keys: tuple[str, ...] = ()  # which `new` does not take, but which must be free as well


class Accepting:
    def __init__(self, store: Store, clock: Clock) -> None:
        self._store = store
        self._clock = clock

    async def accept(self, owner_id: int, prepared: Prepared) -> Receipt:
        if prepared.new is None or prepared.uploads or prepared.slow:
            return await write_with_files(self._store, owner_id, prepared.uploads, prepared.accept, slow=prepared.slow)
        await self._store.reserve.check_for_rows()
        return await self._store.database.write_together(owner_id, self.accept_all, prepared)

    def accept_all(self, tx: Transaction, prepared: Sequence[Prepared]) -> list[Receipt | FormrelayError]:
        """Accept or refuse each, with the same outcome as one after another."""
        outcomes: list[Receipt | FormrelayError] = []
        for may_be_new, group in groupby(prepared, key=lambda each: each.new is not None):
            run = [*group]
            outcomes += self._mostly_new(tx, run) if may_be_new else [_by_itself(tx, each) for each in run]
        return outcomes

    def _mostly_new(self, tx: Transaction, prepared: list[Prepared]) -> list[Receipt | FormrelayError]:
        pairs = [(each, each.new) for each in prepared if each.new]
        existing = destinations.of_forms(tx, {new.version.stored.id for _, new in pairs})
        taken = submissions.taken_keys(
            tx, [(new.version.stored.id, key) for each, new in pairs for key in (*new.keys, *each.other_keys)]
        )
        outcomes: list[Receipt | FormrelayError] = []
        waiting: list[NewSubmission] = []
        for each, new in pairs:
            form_id = new.version.stored.id
            is_new = form_id in existing and taken.isdisjoint((form_id, key) for key in (*new.keys, *each.other_keys))
            taken.update((form_id, key) for key in new.keys)
            if is_new:
                waiting.append(new)
            else:
                outcomes += [*self._add(tx, waiting), _by_itself(tx, each)]
                waiting = []
        return [*outcomes, *self._add(tx, waiting)]

    def _add(self, tx: Transaction, new: list[NewSubmission]) -> list[Receipt]:
        if not new:
            return []
        now = self._clock.now()
        firsts = history.begin_all(tx, new, now)
        enqueue.for_new_submissions(tx, firsts, now)
        return [history.receipt(each, "new") for each in firsts]


def _by_itself(tx: Transaction, prepared: Prepared) -> Receipt | FormrelayError:
    try:
        with undone_if_refused(tx):
            return prepared.accept(tx)
    except REFUSALS as error:
        return error
