"""Sessions."""

from formrelay.clock import Clock
from formrelay.limits import Limits
from formrelay.store.opening import Store


class Sessions:
    def __init__(self, store: Store, clock: Clock, limits: Limits) -> None:
        self._store = store
