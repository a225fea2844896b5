"""Merges the benchmark's records with dlt, and prints the seconds that took. Arguments: see `seconds`."""

import os
import subprocess
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from time import perf_counter
from typing import Any
from uuid import UUID

from benchmarks.tables import households

_PAGE = 1000


def _pages(count: int) -> Iterator[list[dict[str, Any]]]:
    for start in range(0, count, _PAGE):
        numbers = range(start, min(start + _PAGE, count))
        yield [{"id": str(UUID(int=number)), **households.answers()} for number in numbers]


def _pages_of_file(path: str) -> Iterator[list[dict[str, Any]]]:
    from dlt.common import json

    with Path(path).open("rb") as file:
        while lines := [*islice(file, _PAGE)]:
            yield [{"id": each["key"], **each["answers"]} for each in map(json.loadb, lines)]


def seconds(url: str, records: int | Path, folder: Path) -> float:
    """Merges so many records from memory, or those of a JSON Lines file, in a process of its own."""
    command = (sys.executable, "-m", __name__, url, str(records), str(folder))
    return float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def main(url: str, records: str, folder: str) -> None:
    os.environ |= {"RUNTIME__DLTHUB_TELEMETRY": "false", "DLT_DATA_DIR": folder}
    import dlt  # after its telemetry is turned off

    pipeline = dlt.pipeline("benchmark", destination=dlt.destinations.postgres(url), dataset_name="dlt")
    began = perf_counter()
    pipeline.run(
        _pages(int(records)) if records.isdigit() else _pages_of_file(records),
        table_name="households",
        write_disposition="merge",
        primary_key="id",
        loader_file_format="csv",
        columns={key: {"data_type": "json"} for key in households.LISTS},  # or each would get a table of its own
    )
    print(perf_counter() - began)


if __name__ == "__main__":
    main(*sys.argv[1:])
