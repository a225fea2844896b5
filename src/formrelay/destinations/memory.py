"""What a type of destination can keep between attempts, and through a crash."""

from collections.abc import Callable
from typing import Protocol

from msgspec import Struct

from formrelay.destinations.settings import Settings

Subject = int | str
"""What a note is about: a submission, by its RespondentID; or anything else, by a name that is stored only hashed."""


class Note(Struct, frozen=True):
    content: bytes
    in_doubt: bool  # it was restored from a backup, so the receiver may have changed since it was written


class Memory(Protocol):
    """Notes are encrypted, are in backups, and are erased when their destination is removed or changes its type.

    A type must erase a note about a submission when it delivers `deleted`. While the database is away, each method
    raises `AttemptFailed`.
    """

    async def recall(self, destination_id: int, subject: Subject) -> Note | None: ...

    async def remember(self, destination_id: int, subject: Subject, content: bytes) -> None:
        """When this returns, the note is on disk."""

    async def amend(
        self,
        destination_id: int,
        subject: Subject,
        change: Callable[[bytes | None], bytes | None],
        *,
        wait: bool = False,
    ) -> None:
        """Replace a note's content, or erase it with None, with no other change between reading and writing.

        With `wait`, this waits for the database instead of raising.
        """

    async def erase(self, destination_id: int, subject: Subject) -> None: ...

    async def learn(self, destination_id: int, used: Settings, name: str, value: str) -> str:
        """Record a setting that a connection found out, unless it has a value by now. Returns the value that holds."""
