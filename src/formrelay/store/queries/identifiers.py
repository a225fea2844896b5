"""Ids that are unique across installations. They begin with the time, so that new ones lie together in an index."""

import os
import time


def new_submission_id() -> str:
    """A version 7 UUID."""
    moment, random = f"{time.time_ns() // 1_000_000:012x}", os.urandom(10).hex()
    variant = "89ab"[int(random[3], 16) % 4]
    return f"{moment[:8]}-{moment[8:]}-7{random[:3]}-{variant}{random[4:7]}-{random[7:19]}"


def new_delivery_id() -> str:
    return new_delivery_ids(1)[0]


def new_delivery_ids(count: int) -> list[str]:
    """In rising order."""
    start = f"msg_{time.time_ns() // 1_000_000:012x}"
    return sorted(start + random for random in os.urandom(10 * count).hex(" ", 10).split())
