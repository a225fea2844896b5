"""A folder on a file server, and the work of one attempt in it."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from formrelay.base.errors import NotFound
from formrelay.destinations.retries import Result, Verdict
from formrelay.net.outcomes import AttemptFailed, failure

_SLICE_BYTES = 256 * 1024


class Content(Struct, frozen=True):
    read: Callable[[], AsyncIterator[bytes]]
    size: int
    digest: str  # its SHA-256, in hex


class Refusal(AttemptFailed):
    """The server refused a step, and would refuse it for any submission."""

    def __init__(self, words: str, response: str | None = None) -> None:
        super().__init__(words)
        self.response = response


class SubmissionFault(Refusal):
    """A failure that concerns only the submission that is being sent."""


def failed(error: Exception, timeout: float) -> Result:
    """The result of a failure, for a type that retries without end all that is not the fault of one submission."""
    if isinstance(error, Refusal):
        verdict: Verdict = "permanent" if isinstance(error, SubmissionFault) else "retry"
        return Result(verdict, error=str(error), response=error.response)
    return Result.of("retry", failure(error, timeout))


class Folder(ABC):
    """A destination's folder, on a connection that is signed in. Paths are counted from it."""

    renames = False  # whether an upload goes to `part_path` first

    @abstractmethod
    async def upload(self, path: str, content: Content) -> None:
        """Write a file, in place of any that is there."""

    @abstractmethod
    async def remove(self, path: str) -> None:
        """Remove a file, if it is there."""

    async def remove_test_file(self, path: str) -> None:
        await self.remove(path)

    async def make_folder(self, path: str) -> bool:
        """Whether a folder was made. It is not if it is there already, or if the folder around it is missing."""
        return False

    async def remove_folder(self, path: str) -> bool:
        """Whether a folder was removed. It is only if it is empty."""
        return False


def part_path(path: str) -> str:
    """The hidden name of a file until it is whole."""
    folder, slash, name = path.rpartition("/")
    return f"{folder}{slash}.{name}.part"


class Transfer(ABC):
    def __init__(self, paths: Collection[str]) -> None:
        self.paths = paths  # of the files that it may upload
        self._renew: Callable[[], None] | None = None

    @abstractmethod
    async def run(self, folder: Folder) -> None: ...

    async def conclude(self, *, delivered: bool) -> None:  # noqa: B027
        """Called when the attempt has ended, however it did."""

    @asynccontextmanager
    async def deadline(self, seconds: float) -> AsyncIterator[None]:
        """Time out after this long with no progress. With a limit on the whole, a large file might never arrive."""

        def renew() -> None:
            if not timeout.expired():
                timeout.reschedule(asyncio.get_running_loop().time() + seconds)

        async with asyncio.timeout(seconds) as timeout:
            self._renew = renew
            try:
                yield
            finally:
                self._renew = None

    def _progressed(self) -> None:
        if self._renew:
            self._renew()

    async def _upload(self, folder: Folder, path: str, content: Content) -> None:
        await folder.upload(path, replace(content, read=partial(self._chunks, content)))
        self._progressed()

    async def _chunks(self, content: Content) -> AsyncIterator[bytes]:
        """A file's bytes, with its faults told apart from the connection's."""
        try:
            async for chunk in content.read():
                for start in range(0, len(chunk), _SLICE_BYTES):
                    self._progressed()
                    yield chunk[start : start + _SLICE_BYTES]
        except Exception as error:
            fault = SubmissionFault if isinstance(error, NotFound) else Refusal
            raise fault(f"A file could not be read from formrelay's storage ({type(error).__name__}).") from error
