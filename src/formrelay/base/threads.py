"""Threads for work that takes seconds, such as reading a workbook.

They are few, to bound memory, and apart from the threads that deliveries and uploads use, so that those never wait.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_T = TypeVar("_T")
_threads = ThreadPoolExecutor(3, "formrelay-slow")


async def run_in_thread(work: Callable[[], _T]) -> _T:
    return await asyncio.get_running_loop().run_in_executor(_threads, work)
