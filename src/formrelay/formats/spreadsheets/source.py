"""The content of a spreadsheet: bytes in memory, or a file that is read piece by piece because it may be large."""

import io
from pathlib import Path
from typing import IO

Source = bytes | Path


def opened(source: Source) -> IO[bytes]:
    return source.open("rb") if isinstance(source, Path) else io.BytesIO(source)


def start_of(source: Source) -> bytes:
    with opened(source) as file:
        return file.read(4096)
