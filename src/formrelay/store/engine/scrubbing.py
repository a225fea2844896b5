"""Overwrites the old copies of rows that SQLite leaves in its file.

`secure_delete` zeroes a row where it lies when it is deleted. But when SQLite rebalances a tree, it rebuilds pages
without clearing the gap between their cell pointers and their cells, so a row that has moved can leave a copy there.
The only SQL that clears those gaps is VACUUM, which stops all writing while it copies the whole database. So they are
zeroed in the file itself, a slice at a time. SQLite never reads a gap, so readers and crashes are not affected.

The layout is that of https://sqlite.org/fileformat2.html, under "The Database Header" and "B-tree Pages".
"""

import os
import struct

_PAGES_IN_SLICE = 1024
_LEAF_HEADERS = {0x0A: 8, 0x0D: 8}  # the size of a page's header, by the page's first byte
_TREE_HEADERS = {0x02: 12, 0x05: 12, **_LEAF_HEADERS}


def scrub_slice(descriptor: int, first_page: int) -> int | None:
    """Zero the gaps of some pages, counted from 0. Return the next page, or None at the end of the file.

    The caller must hold the write lock, and the write-ahead log must be empty: only then is the file current and still.
    """
    stored_size, auto_vacuum = struct.unpack(">16xH34xI", os.pread(descriptor, 56, 0))
    page_size = 65536 if stored_size == 1 else stored_size
    pages = os.fstat(descriptor).st_size // page_size
    # Other pages must not pass for a tree's. Overflow and free-list pages begin with a page number, and the pointer
    # maps of auto_vacuum with a byte from 1 to 5.
    headers = {
        kind: size for kind, size in (_LEAF_HEADERS if auto_vacuum else _TREE_HEADERS).items() if pages < kind << 24
    }
    first_page = max(first_page, 1)  # page 0 holds only the file's header and the schema
    changed = False
    for number in range(first_page, min(first_page + _PAGES_IN_SLICE, pages)):
        page = os.pread(descriptor, page_size, number * page_size)  # a whole slice's memory would stay with the process
        if header := headers.get(page[0]):
            cells, cells_start = struct.unpack_from(">HH", page, 3)
            start, end = header + 2 * cells, cells_start or 65536
            if start < end <= page_size and page[start:end] != (zeros := bytes(end - start)):
                os.pwrite(descriptor, zeros, number * page_size + start)
                changed = True
    if changed:
        os.fsync(descriptor)
    return first_page + _PAGES_IN_SLICE if first_page + _PAGES_IN_SLICE < pages else None
