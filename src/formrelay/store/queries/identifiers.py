"""Ids that are unique across installations. They begin with the time, so that new ones lie together in an index."""

import os
import time


def new_submission_ids(count: int) -> list[str]:
    """UUIDs of version 7."""
    moment = f"{time.time_ns() // 1_000_000:012x}"
    start = f"{moment[:8]}-{moment[8:]}-7"
    return [
        f"{start}{random[:3]}-{'89ab'[int(random[3], 16) % 4]}{random[4:7]}-{random[7:19]}"
        for random in os.urandom(10 * count).hex(" ", 10).split()
    ]


def new_delivery_ids(count: int) -> list[str]:
    """In rising order."""
    start = f"msg_{time.time_ns() // 1_000_000:012x}"
    return sorted(start + random for random in os.urandom(10 * count).hex(" ", 10).split())
