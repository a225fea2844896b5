"""Documents that can be vastly larger than what they are made from, such as a `full` payload.

They repeat the form's text for each answer, so they compress well, and are held compressed until they are sent. One
thread builds them all, a slice of each in turn, so a small one never waits for a large one to be finished.
"""

import asyncio
import zlib
from collections.abc import AsyncIterator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

_SLICE_BYTES = 256 * 1024
_thread = ThreadPoolExecutor(1, "formrelay-packing")


class Packed:
    """The bytes of a document. Iterate over it, with `for` or `async for`, as often as needed."""

    def __init__(self) -> None:
        self._compressed: list[bytes] = []
        self._tail = b""  # all of a small document
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[bytes]:
        yield from map(zlib.decompress, self._compressed)
        yield self._tail

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self:
            yield chunk
            await asyncio.sleep(0)  # a fast reader would otherwise keep the event loop to itself

    @property
    def is_small(self) -> bool:
        return not self._compressed

    def add_slice(self, pieces: Iterator[bytes]) -> bool:
        """Take the next slice from `pieces`, and return whether more may follow."""
        content = bytearray()
        for piece in pieces:
            content += piece
            if len(content) >= _SLICE_BYTES:
                self._size += len(content)
                self._compressed.append(zlib.compress(content, 1))
                return True
        self._size += len(content)
        self._tail = bytes(content)
        return False


async def pack(pieces: Iterable[bytes], *, slow: bool = True) -> Packed:
    """Join the pieces of a document. Unless they are `slow` to make, the first slice is made on the event loop."""
    packed, remaining = Packed(), iter(pieces)
    more = slow or packed.add_slice(remaining)
    while more:
        more = await asyncio.get_running_loop().run_in_executor(_thread, packed.add_slice, remaining)
    return packed
