"""A submission that has been read and checked, and waits for its transaction."""

from collections.abc import Callable, Collection

from msgspec import Struct

from formrelay.forms.uploads import Upload
from formrelay.relay.history import Receipt
from formrelay.relay.storing import write_with_files
from formrelay.store.opening import Store
from formrelay.store.transaction import Transaction


class Prepared(Struct, frozen=True):
    accept: Callable[[Transaction], Receipt]
    uploads: Collection[Upload] = ()  # to be stored first
    slow: bool = False
    size: int = 0  # of its answers, which can be far more than that of what was sent

    async def write(self, store: Store, owner_id: int) -> Receipt:
        """By itself. A batch writes many in one transaction."""
        return await write_with_files(store, owner_id, self.uploads, self.accept, slow=self.slow)
