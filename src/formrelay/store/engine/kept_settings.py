"""Keeps the rows of forms and destinations between write transactions, which need them again and again.

Each owner has a `settings_version`. A transaction that writes to one of these tables gives its owners a new one, and a
transaction that uses what is kept first compares it. Both hold the owner's lock, so this is right across processes.
"""

import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any, TypeVar

from sqlalchemy import select

from formrelay.store.engine.backend import NO_OWNER
from formrelay.store.engine.lists import among, as_list
from formrelay.store.engine.transaction import Statement, Transaction, updating
from formrelay.store.schema import owners

_Value = TypeVar("_Value")

_MOST_BYTES = 4 * 1024 * 1024  # as stored
_ENTRY_BYTES = 512
_THESE = among(owners.c.id, "ids")
_VERSIONS = Statement(select(*owners.c["id", "settings_version"]).where(_THESE))
_RENEW_ALL = Statement(updating(owners, "settings_version"))
_RENEW = Statement(updating(owners, "settings_version").where(_THESE))


class KeptSettings:
    def __init__(self) -> None:
        self._values: dict[tuple[Hashable, int], Any] = {}
        self._keys_of: defaultdict[int, list[tuple[Hashable, int]]] = defaultdict(list)  # by owner
        self._versions: dict[int, int] = {}
        self._bytes = 0
        self._unchecked: Collection[int] = ()  # the transaction's owners, until their versions have been compared
        self.is_changed = False  # the transaction has written settings, so it neither uses nor keeps any

    def begin(self, owner_ids: Collection[int]) -> None:
        if self._bytes > _MOST_BYTES:
            self._values, self._keys_of, self._bytes = {}, defaultdict(list), 0
        self._unchecked, self.is_changed = owner_ids, NO_OWNER in owner_ids

    def get_all(
        self,
        tx: Transaction,
        read: Callable[[Transaction, list[int]], Mapping[int, tuple[_Value, int, int]]],
        ids: Collection[int],
    ) -> dict[int, _Value]:
        """By id, what `read` finds. It gives each value with its owner, who must be the transaction's, and its size."""
        if self.is_changed or tx.has_changed_settings:
            return {each: found[0] for each, found in read(tx, [*ids]).items()}
        if self._unchecked:
            self._drop_outdated(tx)
        values = self._values
        if missing := [each for each in ids if (read, each) not in values]:
            for each, (value, owner_id, size) in read(tx, missing).items():
                values[read, each] = value
                self._keys_of[owner_id].append((read, each))
                self._bytes += size + _ENTRY_BYTES
        return {each: values[read, each] for each in ids if (read, each) in values}

    def _drop_outdated(self, tx: Transaction) -> None:
        versions = dict(tx.tuples(_VERSIONS, ids=as_list(self._unchecked)))
        for owner_id in self._unchecked:
            if (version := versions.get(owner_id, -1)) != self._versions.get(owner_id):
                self._versions[owner_id] = version
                for key in self._keys_of.pop(owner_id, ()):
                    del self._values[key]
        self._unchecked = ()

    def note_change(self, tx: Transaction, owner_ids: Collection[int]) -> None:
        self.is_changed = True
        renew = _RENEW_ALL if NO_OWNER in owner_ids else _RENEW
        tx.run(renew, ids=as_list(owner_ids), settings_version=secrets.randbits(62))
