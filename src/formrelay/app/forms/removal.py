"""Removing a form: one short change makes it unreachable, and its rows are then deleted a few at a time."""

from contextlib import suppress
from functools import partial

from formrelay.app.access import Caller, find_form
from formrelay.app.activity import record
from formrelay.base.clock import Clock
from formrelay.base.errors import Conflict, Unavailable, quoted
from formrelay.base.plurals import counted
from formrelay.delivery import backfill, controls
from formrelay.store.engine.transaction import Transaction
from formrelay.store.files.changes import remove_files
from formrelay.store.opening import Store
from formrelay.store.queries import copies, destinations, files, forms, submissions

_HOW_TO_ERASE = "add ?erase=true, or --erase on the command line."


class DeletionsUnconfirmed(Conflict):
    """A form has no submissions left, but a receiver may still hold some."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause} Catch up or backfill it first. To remove the form all the same, {_HOW_TO_ERASE}")
        self.cause = cause


async def remove_form(
    store: Store, clock: Clock, caller: Caller, name: str, *, with_submissions: bool, with_deletions: bool
) -> None:
    """`with_deletions` gives up the `deleted` events that receivers have not confirmed."""

    def remove(tx: Transaction) -> int:
        form = find_form(tx, caller, name)
        count = submissions.count(tx, form.id)
        if count and not with_submissions:
            raise Conflict(
                f"The form {quoted(form.key)} has submissions ({count:,}). To erase them with it, {_HOW_TO_ERASE}"
            )
        for destination in destinations.of_form(tx, form.id):
            if not with_deletions:
                _check_deletions_are_confirmed(tx, destination)
            controls.remove_destination(tx, destination, clock.now())
        record(tx, caller, clock.now(), "removed", "form", form.id, form.name, f"with {counted(count, 'submission')}")
        forms.remove(tx, form.id)
        return form.id

    if not with_deletions:
        for each in await store.database.read(lambda tx: destinations.of_form(tx, find_form(tx, caller, name).id)):
            check = partial(backfill.check_some, destination_id=each.id, now=clock.now())
            await store.database.write_in_slices(caller.owner_id, check)
    form_id = await store.database.write(caller.owner_id, remove, slow=True)
    with suppress(Unavailable):  # the form is gone, and maintenance deletes what is left
        await finish_removal(store, caller.owner_id, form_id)


def _check_deletions_are_confirmed(tx: Transaction, destination: destinations.Destination) -> None:
    counts = copies.count(tx, destination)
    if owed := counts.waiting + counts.out_of_step + counts.unchecked:
        raise DeletionsUnconfirmed(
            f"Destination {destination.id} has not confirmed `deleted` for {counted(owed, 'submission')}."
        )


async def finish_removal(store: Store, owner_id: int, form_id: int) -> None:
    """Delete what a removed form has left, in short transactions, so that other owners' writes come between."""
    while file_ids := await store.database.write(owner_id, partial(files.erase_some_of_form, form_id=form_id)):
        await remove_files(store, file_ids)
    await store.database.write_in_slices(owner_id, partial(submissions.delete_some_of_form, form_id=form_id))
    while await store.database.write(owner_id, partial(forms.delete_a_version, form_id=form_id), slow=True):
        pass
