"""`formrelay status`: shows the operator which queues have a problem."""

from typing import TYPE_CHECKING, Any

from formrelay.base.clock import Clock, optional_iso
from formrelay.base.settings import StorageSettings
from formrelay.cli.event_loop import on_store
from formrelay.cli.flags import with_settings
from formrelay.cli.output import AsJson, note, print_list, say
from formrelay.destinations.urls import host_of

if TYPE_CHECKING:
    from formrelay.store.engine.transaction import Transaction


@with_settings
def status(storage: StorageSettings, as_json: AsJson = False) -> None:
    """Show what is held, stalled, paused or failed, for all owners."""
    needing_attention, failing = on_store(
        storage, lambda store: store.database.read(lambda tx: (_needing_attention(tx), _failing_sources(tx)))
    )
    for line in failing:
        (note if as_json else say)(line)
    if needing_attention or as_json:
        print_list(needing_attention, as_json, "queue owner host state stalled pending failed waiting_since", "")
    elif not failing:
        say("All is well: no queue is held, stalled or paused, and no delivery has failed.")


def _failing_sources(tx: "Transaction") -> list[str]:
    from formrelay.store.queries import owners, sources

    emails = {owner.id: owner.email for owner in owners.everyone(tx)}
    return [
        f"Source {each.id} of {emails.get(each.owner_id)} has been failing since "
        f"{optional_iso(each.status.failing_since)}: {each.last_error}"
        for each in sources.of_everyone(tx)
        if each.state == "failing"
    ]


def _needing_attention(tx: "Transaction") -> list[dict[str, Any]]:
    from formrelay.store.queries import owners, queues

    emails, now = {owner.id: owner.email for owner in owners.everyone(tx)}, Clock().now()
    return [
        {
            "queue": queue.id,
            "owner": emails.get(queue.owner_id),
            # The rest of a URL can be its owner's secret.
            "host": host_of(queue.url),
            "state": queue.state(now),
            "stalled": queue.stalled,
            "pending": queue.pending,
            "failed": queue.failed,
            "waiting_since": optional_iso(queue.waiting_since),
        }
        for queue in queues.needing_attention(tx)
    ]
